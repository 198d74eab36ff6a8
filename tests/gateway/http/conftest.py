import pytest

from stapes.client import Client
from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from tests.gateway.auth.servers import run_server
from tests.support.conversation import FakePipeline


@pytest.fixture
def local_store(tmp_path):
    with Store(StoreSettings(data_dir=tmp_path)) as store:
        yield store


@pytest.fixture
def endpoint(serve, pipeline, local_store):
    """Yields the endpoint of a server with the real models and the default settings."""
    with run_server(serve.loop, pipeline.create_backend(), local_store) as server:
        yield server


@pytest.fixture
def scripted_backend():
    return FakePipeline().create_backend()


@pytest.fixture
def scripted_endpoint(serve, scripted_backend, local_store):
    """Yields the endpoint of a server that has a fake pipeline and allows one EHR origin."""
    origins = "https://EHR.example.org:443/"
    with run_server(serve.loop, scripted_backend, local_store, http_origins=origins) as server:
        yield server


@pytest.fixture
def http_client(scripted_endpoint):
    with scripted_endpoint.open_http_client() as client:
        yield client


@pytest.fixture
def grpc_client(endpoint):
    with Client(endpoint.grpc_address) as client:
        yield client
