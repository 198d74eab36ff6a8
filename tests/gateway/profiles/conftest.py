import io
from dataclasses import replace

import pytest

from stapes.language import load_language
from stapes.rescoring.ngram.model_file import write_model
from stapes.training.ngram.estimation import build_model
from tests.gateway.auth.servers import run_authenticated_server
from tests.support.conversation import FakePipeline
from tests.support.site_notes import NOTES


@pytest.fixture
def scripted_pipeline():
    """Returns a fake pipeline that records the config and requests of each stream."""
    return FakePipeline()


@pytest.fixture
def server(serve, scripted_pipeline, pipeline, store, tmp_path):
    backend = replace(scripted_pipeline.create_backend(), notes=pipeline.create_backend().notes)
    with run_authenticated_server(serve.loop, backend, store, tmp_path) as api_server:
        yield api_server


@pytest.fixture
def admin_client(server):
    with server.create_client() as client:
        yield client


@pytest.fixture(scope="session")
def build_model_file():
    def build_file(notes=NOTES):
        write_model(build_model(notes, 3, load_language("en")), buffer := io.BytesIO())
        return buffer.getvalue()

    return build_file
