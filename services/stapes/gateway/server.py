"""Serves the API over gRPC and HTTP, on one event loop and through one dispatcher."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from stapes.errors import InvalidInputError
from stapes.gateway.auth.settings import AccessSettings
from stapes.gateway.backend import Backend
from stapes.gateway.dispatcher import RequestDispatcher
from stapes.gateway.grpc.server import GrpcServer
from stapes.gateway.http.server import HttpServer
from stapes.gateway.routes import build_methods
from stapes.runtime.tls import is_loopback, parse_address
from stapes.store.store import Store

DRAIN_TIMEOUT_SECONDS = 2  # for short calls; live streams exceed any timeout, and resume elsewhere


@dataclass(frozen=True, slots=True)
class ServerAddresses:
    grpc_address: str  # HOST:PORT
    http_url: str


@asynccontextmanager
async def run_api_servers(
    backend: Backend,
    store: Store,
    grpc_address: str,
    http_address: str | None = None,
    access: AccessSettings | None = None,
    drain_seconds: float = DRAIN_TIMEOUT_SECONDS,
) -> AsyncIterator[ServerAddresses]:
    """Serves gRPC and HTTP, yields the addresses, and drains for `drain_seconds` on exit."""
    access = access or AccessSettings()
    validate_listeners(access, grpc_address, http_address)
    dispatcher = RequestDispatcher(build_methods(backend), store, access)
    grpc_server, http_server = GrpcServer(dispatcher, access), HttpServer(dispatcher, access)
    try:
        bound_address = await grpc_server.start(grpc_address)
        endpoint = parse_address(http_address) if http_address else parse_address(grpc_address)[:1]
        yield ServerAddresses(bound_address, await http_server.start(*endpoint))
    finally:
        await asyncio.gather(grpc_server.stop(drain_seconds), http_server.stop(drain_seconds))


def validate_listeners(access: AccessSettings, *addresses: str | None) -> None:
    """Raises if `access` would expose any of `addresses` without authentication or TLS."""
    if bool(access.oidc_issuer) != bool(access.oidc_audience):
        raise InvalidInputError("set both STAPES_OIDC_ISSUER and STAPES_OIDC_AUDIENCE")
    missing_settings = []
    if not access.requires_authentication:
        missing_settings.append("STAPES_KEYS_FILE or STAPES_OIDC_ISSUER")
        if access.tls_by_proxy or access.http_hosts:
            raise InvalidInputError(f"a server behind a proxy requires {missing_settings[0]}")
    if not (access.tls_dir or access.tls_by_proxy):
        missing_settings.append("STAPES_TLS_DIR or STAPES_TLS_BY_PROXY")
    for address in filter(None, addresses):
        if not is_loopback(parse_address(address)[0]) and missing_settings:
            reason = f"without {', and '.join(missing_settings)}, only loopback is safe"
            raise InvalidInputError(f"cannot listen on {address}: {reason}")
