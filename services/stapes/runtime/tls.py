"""TLS identities, read from a directory laid out like a Kubernetes TLS Secret."""

import ipaddress
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from stapes.errors import InvalidInputError

MESH_SERVER_NAME = "stapes-mesh"  # replicas are dialled by IP address, so they share this name
SERVER_NAME_OPTION = ("grpc.ssl_target_name_override", MESH_SERVER_NAME)


@dataclass(frozen=True, slots=True)
class TlsIdentity:
    """A certificate, its private key and an optional CA certificate, all in PEM."""

    certificate: bytes
    private_key: bytes = field(repr=False)
    ca_certificate: bytes | None = None  # if set, the peer must present a certificate signed by it

    def build_channel_credentials(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(self.ca_certificate, self.private_key, self.certificate)


def read_identity(directory: Path, mutual: bool = True) -> TlsIdentity:
    try:
        return TlsIdentity(
            (directory / "tls.crt").read_bytes(),
            (directory / "tls.key").read_bytes(),
            (directory / "ca.crt").read_bytes() if mutual else None,
        )
    except OSError as error:
        raise InvalidInputError(f"cannot read {error.filename}: {error.strerror}") from None


def build_server_credentials(load_identity: Callable[[], TlsIdentity]) -> grpc.ServerCredentials:
    """Returns credentials that call `load_identity` for each connection, to apply renewals."""
    current = load_identity()

    def build_config() -> grpc.ServerCertificateConfiguration:
        pair = current.private_key, current.certificate
        return grpc.ssl_server_certificate_configuration([pair], current.ca_certificate)

    def fetch_renewed_config() -> grpc.ServerCertificateConfiguration | None:
        nonlocal current
        try:
            previous, current = current, load_identity()
        except InvalidInputError:  # a renewal is in progress
            return None
        return build_config() if current != previous else None

    mutual = current.ca_certificate is not None
    return grpc.dynamic_ssl_server_credentials(build_config(), fetch_renewed_config, mutual)  # type: ignore[arg-type]


def parse_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InvalidInputError(f"invalid address {address}: expected HOST:PORT")
    return host, int(port)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
