"""Starts a gRPC server, for the public API and for the mesh's stages."""

import grpc

from stapes.errors import InvalidInputError
from stapes.runtime.tls import parse_address


async def start_grpc_server(
    server: grpc.aio.Server, address: str, credentials: grpc.ServerCredentials | None
) -> str:
    """Starts `server` on `address`, with any TLS `credentials`; returns the bound HOST:PORT."""
    try:
        if credentials:
            port = server.add_secure_port(address, credentials)
        else:
            port = server.add_insecure_port(address)
    except RuntimeError:
        cause = "is the port in use" + ", or the certificate invalid" * bool(credentials)
        raise InvalidInputError(f"cannot listen on {address}: {cause}?") from None
    await server.start()
    return f"{parse_address(address)[0]}:{port}"
