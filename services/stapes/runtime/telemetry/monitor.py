"""An HTTP server for Prometheus and health probes: /metrics, /livez and /readyz."""

import asyncio
import socket
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import disable_created_metrics, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from stapes.errors import InvalidInputError
from stapes.runtime.tls import parse_address

LIVENESS_TIMEOUT_SECONDS = 10


class MonitoringServer:
    """Serves metrics and probes from its own threads, so they respond during model loading."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_ready: Callable[[], bool] = lambda: False
        self._metrics = make_wsgi_app()

    def start(self, address: str) -> str:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        host, port = parse_address(address)

        class Server(ThreadingWSGIServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        try:
            server = make_server(
                host.strip("[]"), port, self._handle_request, Server, _SilentHandler
            )
        except OSError as error:
            raise InvalidInputError(f"cannot listen on {address}: {error.strerror}") from None
        threading.Thread(target=server.serve_forever, name="monitor", daemon=True).start()
        return f"{host}:{server.server_port}"

    def attach_event_loop(self, is_ready: Callable[[], bool]) -> None:
        """Makes liveness depend on the running event loop, and readiness on `is_ready`."""
        self._loop, self._is_ready = asyncio.get_running_loop(), is_ready

    def _is_alive(self) -> bool:
        if not self._loop or self._loop.is_closed():
            return True
        heartbeat: Future[None] = Future()
        self._loop.call_soon_threadsafe(heartbeat.set_result, None)
        return bool(wait([heartbeat], LIVENESS_TIMEOUT_SECONDS).done)

    def _handle_request(
        self, environ: WSGIEnvironment, start_response: StartResponse
    ) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return self._metrics(environ, start_response)  # type: ignore[no-any-return]
        probe = {"/livez": self._is_alive, "/readyz": self._is_ready}.get(path)
        status = "404 Not Found" if not probe else "200 OK" if probe() else "503 Unavailable"
        start_response(status, [("Content-Type", "text/plain")])
        return [status.encode()]


class _SilentHandler(WSGIRequestHandler):
    timeout = LIVENESS_TIMEOUT_SECONDS

    def log_message(self, format: str, *arguments: object) -> None:
        pass
