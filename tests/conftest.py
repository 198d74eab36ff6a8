"""Shared fixtures. Each real model is loaded once per test run."""

import asyncio
import signal
import threading
from contextlib import contextmanager

import pytest

from stapes.app.pipeline import Pipeline
from stapes.client import Client
from stapes.language import load_language
from stapes.language.lexicon.lexicon import load_lexicon
from stapes.models.loader import load_model
from stapes.runtime.settings import Settings
from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from stapes.training.ngram.estimation import build_model
from tests.support.encoder_cache import share_encoder_outputs
from tests.support.grpc_server import run_grpc_server
from tests.support.site_notes import NOTES

# A background job starts with SIGINT ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def private_data_dir(tmp_path_factory):
    """Sets a temporary STAPES_DATA_DIR, and unsets the user's database, audio and LLM URLs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STAPES_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        for name in ("STAPES_DATABASE_URL", "STAPES_AUDIO_URL", "STAPES_LLM_URL"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def fixed_max_streams():
    """Sets STAPES_MAX_STREAMS, so that server processes skip the capacity measurement."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STAPES_MAX_STREAMS", "32")
        yield


@pytest.fixture(scope="session")
def settings(private_data_dir):
    return Settings()


@pytest.fixture(scope="session")
def model(settings):
    return load_model(settings.model, settings)


@pytest.fixture(scope="session")
def lexicon(settings):
    return load_lexicon(settings.cache_dir)


@pytest.fixture(scope="session")
def pipeline(settings, model):
    return Pipeline(settings, model)


@pytest.fixture(scope="session")
def serve():
    """Returns `run_server(backend, store)`, a context manager that yields a gRPC address."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    @contextmanager
    def run_server(backend, store):
        server = run_grpc_server(backend, store, "127.0.0.1:0")
        address = asyncio.run_coroutine_threadsafe(server.__aenter__(), loop).result()
        try:
            yield address
        finally:
            asyncio.run_coroutine_threadsafe(server.__aexit__(None, None, None), loop).result()

    run_server.loop = loop
    return run_server


@pytest.fixture(scope="session")
def address(serve, pipeline):
    with Store(StoreSettings()) as store, serve(pipeline.create_backend(), store) as grpc_address:
        yield grpc_address


@pytest.fixture
def client(address):
    with Client(address) as grpc_client:
        yield grpc_client


@pytest.fixture(scope="session")
def site_model():
    return build_model(NOTES, 5, load_language("en"))


@pytest.fixture(scope="session", autouse=True)
def encoder_cache():
    with share_encoder_outputs() as cache:
        yield cache


@pytest.fixture
def uncached_encoder(encoder_cache):
    """Disables the encoder output cache for one test, so that the encoder runs on every clip."""
    encoder_cache.is_enabled = False
    yield
    encoder_cache.is_enabled = True
