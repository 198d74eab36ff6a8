"""Opens the gRPC channel, with TLS for a non-local address, and bearer authentication."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc

from stapes.errors import InvalidInputError
from stapes.runtime.tls import is_loopback

Credential = str | Callable[[], str]  # a callable runs for each RPC, so a JWT can be renewed

CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", 64 << 20),  # a long Format result, with all its tokens
    ("grpc.enable_http_proxy", 0),  # audio must not go through $http_proxy
    # Detect a dead connection, and a restarted server, within seconds.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_reconnect_backoff_ms", 1_000),
]


def open_channel(
    address: str, key: Credential | None, ca_file: str | os.PathLike[str] | None
) -> grpc.Channel:
    key = key or os.environ.get("STAPES_API_KEY")
    ca_file = ca_file or os.environ.get("STAPES_CA_FILE")
    scheme, _, remainder = address.partition("://")
    if scheme in ("http", "https"):
        target, tls = remainder.rstrip("/"), scheme == "https"
    else:
        target, tls = address, bool(ca_file) or not _is_local_target(address)
    if tls:
        certificates = _read_ca_file(Path(ca_file)) if ca_file else None
        credentials = grpc.ssl_channel_credentials(certificates)
        channel = grpc.secure_channel(target, credentials, CHANNEL_OPTIONS)
    else:
        channel = grpc.insecure_channel(target, CHANNEL_OPTIONS)
    return grpc.intercept_channel(channel, AuthInterceptor(key)) if key else channel


def _is_local_target(target: str) -> bool:
    addresses = target.removeprefix("ipv4:").removeprefix("ipv6:").removeprefix("dns:///")
    hosts = (address.rpartition(":")[0] for address in addresses.split(","))
    return target.startswith("unix:") or all(map(is_loopback, hosts))


def _read_ca_file(path: Path) -> bytes:
    try:
        certificates = path.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None
    if b"BEGIN CERTIFICATE" not in certificates:
        raise InvalidInputError(f"{path} contains no PEM certificate")
    return certificates


def _build_auth_header(key: Credential) -> tuple[str, str]:
    secret = (key() if callable(key) else key).strip()
    if not (secret.isascii() and secret.isprintable()):  # gRPC's own error would include the key
        raise InvalidInputError("`key` must contain only printable ASCII characters")
    return "authorization", f"Bearer {secret}"


class AuthInterceptor(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamUnaryClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    """Adds the authorization header to each RPC. Unlike call credentials, it works without TLS."""

    def __init__(self, key: Credential) -> None:
        self._key = key

    def _intercept_call(self, continuation: Any, details: Any, request: Any) -> Any:
        metadata = *(details.metadata or ()), _build_auth_header(self._key)
        return continuation(details._replace(metadata=metadata), request)

    intercept_unary_unary = intercept_unary_stream = _intercept_call  # type: ignore[assignment]
    intercept_stream_unary = intercept_stream_stream = _intercept_call  # type: ignore[assignment]
