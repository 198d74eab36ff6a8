"""In-process gRPC and HTTP servers for the access control and HTTP tests."""

import asyncio
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stapes.client import Client
from stapes.gateway.auth.keys import add_key
from stapes.gateway.auth.settings import AccessSettings
from stapes.gateway.server import run_api_servers
from stapes.store.store import Store
from tests.gateway.auth.api_probe import ServerEndpoint
from tests.store.factories import TENANT

ALL_SCOPES = "transcribe,read,delete,admin,profiles,teach"
LOOPBACK_ADDRESS = "127.0.0.1:0"


@contextmanager
def run_server(
    loop,
    backend,
    store,
    drain_seconds=0,
    ca_file=None,
    http_address=LOOPBACK_ADDRESS,
    **access_settings,
):
    """Yields the endpoint of servers that run on `loop`, an event loop in another thread."""
    server = run_api_servers(
        backend,
        store,
        LOOPBACK_ADDRESS,
        http_address,
        AccessSettings(**access_settings),
        drain_seconds,
    )
    addresses = asyncio.run_coroutine_threadsafe(server.__aenter__(), loop).result()
    try:
        yield ServerEndpoint(addresses.grpc_address, addresses.http_url, ca_file)
    finally:
        asyncio.run_coroutine_threadsafe(server.__aexit__(None, None, None), loop).result()


@dataclass
class AuthenticatedServer:
    """A server that requires an API key."""

    endpoint: ServerEndpoint
    store: Store
    keys_file: Path

    def create_key(self, scopes=ALL_SCOPES, name="ehr", tenant=TENANT):
        return add_key(self.keys_file, name, tenant, scopes)

    def create_client(self, *args, **kwargs):
        return Client(self.endpoint.grpc_address, self.create_key(*args, **kwargs))


@contextmanager
def run_authenticated_server(loop, backend, store, directory, **access_settings):
    (keys_file := directory / "keys").touch()
    with run_server(loop, backend, store, keys_file=keys_file, **access_settings) as endpoint:
        yield AuthenticatedServer(endpoint, store, keys_file)
