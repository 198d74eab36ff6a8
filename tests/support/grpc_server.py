"""Runs the API servers for a test that needs only the gRPC address."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from stapes.gateway.backend import Backend
from stapes.gateway.server import run_api_servers
from stapes.runtime.tls import parse_address
from stapes.store.store import Store


@asynccontextmanager
async def run_grpc_server(
    backend: Backend, store: Store, listen_address: str
) -> AsyncIterator[str]:
    """Runs the API servers with gRPC on `listen_address`, and yields the bound gRPC address."""
    http_address = f"{parse_address(listen_address)[0]}:0"
    async with run_api_servers(backend, store, listen_address, http_address) as addresses:
        yield addresses.grpc_address
