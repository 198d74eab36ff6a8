from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.gateway.auth.servers import run_authenticated_server
from tests.store.factories import OffsetClock
from tests.support.conversation import FakePipeline


@pytest.fixture
def clock():
    return OffsetClock()


@pytest.fixture
def scripted_backend(pipeline):
    """Returns a backend with a fake pipeline, since access control needs no recognition."""
    return replace(FakePipeline().create_backend(60), notes=pipeline.create_backend().notes)


@pytest.fixture
def start_replica(serve, scripted_backend, backend, clock, tmp_path):
    """Yields a function that starts a replica. All replicas share the store and keys file."""
    with ExitStack() as stack:
        yield lambda **access: stack.enter_context(
            run_authenticated_server(
                serve.loop, scripted_backend, backend.open_store(clock), tmp_path, **access
            )
        )


@pytest.fixture
def server(start_replica):
    return start_replica()
