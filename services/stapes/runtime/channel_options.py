"""gRPC channel options and address checks for connections between services."""

from pathlib import Path

from stapes.errors import InvalidInputError
from stapes.runtime.discovery import KUBERNETES_PREFIX, Resolver, get_resolver
from stapes.runtime.tls import is_loopback, parse_address, read_identity

MAX_MESSAGE_BYTES = 256 << 20  # a resumed stream's config holds up to eight hours of embeddings
MESSAGE_SIZE_OPTION = ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)
KEEPALIVE_TIMEOUT_SECONDS = 10  # after which a replica counts as frozen or partitioned
CHANNEL_OPTIONS = [
    MESSAGE_SIZE_OPTION,
    ("grpc.enable_http_proxy", 0),  # speech must not pass through a proxy
    ("grpc.use_local_subchannel_pool", 1),  # otherwise a new channel inherits the old backoff
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", KEEPALIVE_TIMEOUT_SECONDS * 1000),
    ("grpc.http2.ping_timeout_ms", KEEPALIVE_TIMEOUT_SECONDS * 1000),
    ("grpc.http2.max_pings_without_data", 0),
]


def get_secure_resolver(role: str, address: str, tls_directory: Path | None) -> Resolver:
    """Returns the resolver of `address`. A non-loopback address requires `tls_directory`."""
    if tls_directory:
        read_identity(tls_directory)
    elif address.startswith(KUBERNETES_PREFIX) or not all(
        is_loopback(parse_address(replica)[0]) for replica in get_resolver(address)()
    ):
        raise InvalidInputError(f"the {role} is not on loopback: set STAPES_MESH_TLS_DIR for mTLS")
    return get_resolver(address)
