"""Defines the cluster fixtures; `release` requires the tests.support.servers plugin."""

from contextlib import closing

import pytest
from huggingface_hub.constants import HF_HOME

from stapes.cli.models import fetch_models
from tests.deploy.cluster import Cluster, Etcd
from tests.deploy.release import Release


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with (
        Etcd(tmp_path_factory.mktemp("etcd")).run_in_background() as etcd,
        Cluster(tmp_path_factory.mktemp("cluster"), etcd).run_in_background() as cluster,
    ):
        cluster.create_custom_resource_definitions()
        yield cluster


@pytest.fixture
def release(cluster, postgres, tmp_path):
    with closing(Release(cluster, postgres, tmp_path)) as release:
        yield release


@pytest.fixture(scope="package")
def model_volume(settings, tmp_path_factory):
    """Returns a directory that links to the Stapes and Hugging Face model caches."""
    fetch_models()
    directory = tmp_path_factory.mktemp("models")
    (directory / "stapes").symlink_to(settings.cache_dir)
    (directory / "huggingface").symlink_to(HF_HOME)
    return directory
