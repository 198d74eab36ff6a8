"""TLS for the HTTP server."""

import ssl
from contextlib import suppress
from pathlib import Path

from stapes.errors import InvalidInputError
from stapes.runtime.tls import read_identity


def create_reloading_ssl_context(directory: Path) -> ssl.SSLContext:
    """Returns an SSL context that checks `directory` for a new certificate at each handshake."""
    identity, context = read_identity(directory, mutual=False), _load_ssl_context(directory)

    def select_ssl_context(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        nonlocal identity, context
        with suppress(InvalidInputError):  # a renewal is only partly written
            if (current_identity := read_identity(directory, mutual=False)) != identity:
                identity, context = current_identity, _load_ssl_context(directory)
        connection.context = context

    context.sni_callback = select_ssl_context  # called even if the client sends no server name
    return context


def _load_ssl_context(directory: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(directory / "tls.crt", directory / "tls.key", password="")
    except OSError:
        message = f"{directory} must contain tls.crt and the matching unencrypted tls.key, in PEM"
        raise InvalidInputError(message) from None
    return context
