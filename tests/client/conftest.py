from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from stapes.gateway.handlers import recorder
from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from tests.support.conversation import FakePipeline, connect_through_proxy


@pytest.fixture(autouse=True)
def shorten_flush_interval(monkeypatch):
    monkeypatch.setattr(recorder, "FLUSH_INTERVAL_SECONDS", 0.02)


@pytest.fixture
def harness(request, serve, tmp_path):
    """Yields a real server with a fake pipeline, and an idle timeout of `request.param` seconds."""
    with ExitStack() as stack:
        store = stack.enter_context(Store(StoreSettings(data_dir=tmp_path)))
        pipeline = FakePipeline()
        backend = pipeline.create_backend(getattr(request, "param", 60))
        address = stack.enter_context(serve(backend, store))
        proxy, client = stack.enter_context(connect_through_proxy(address))
        yield SimpleNamespace(
            store=store,
            pipeline=pipeline,
            stream_limiter=backend.stream_limiter,
            address=address,
            proxy=proxy,
            client=client,
            data_directory=tmp_path,
        )
