"""Routes HTTP requests to the dispatcher, and serves the console without authentication."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from stapes.errors import InvalidInputError, NotFoundError, UnavailableError
from stapes.gateway.auth.settings import AccessSettings
from stapes.gateway.dispatcher import AuthenticatedCall, RequestDispatcher
from stapes.gateway.http import file_routes
from stapes.gateway.http.error_responses import build_error_response
from stapes.gateway.http.json_codec import MAX_MESSAGE_BYTES
from stapes.gateway.http.openai import serve_openai_request
from stapes.gateway.http.openapi import build_openapi_document
from stapes.gateway.http.origin_policy import OriginPolicy
from stapes.gateway.http.rest import JSON_MEDIA_TYPE, serve_ndjson_stream, serve_unary_rpc
from stapes.gateway.http.tls import create_reloading_ssl_context
from stapes.gateway.http.websocket import get_subprotocol_key, serve_websocket
from stapes.gateway.routes import OPENAI_METHOD
from stapes.gateway.rpc_descriptors import RPCS
from stapes.runtime.tls import is_loopback

CONSOLE_DIRECTORY = Path(__file__).parents[1] / "console"
DEFAULT_HTTP_PORT = 8080
KEEP_ALIVE_SECONDS = 75
SHUTDOWN_TIMEOUT_SECONDS = 1
RouteHandler = Callable[[web.Request, AuthenticatedCall], Awaitable[web.StreamResponse]]
NON_JSON_HANDLERS: dict[str, RouteHandler] = {
    OPENAI_METHOD: serve_openai_request,
    file_routes.UPLOAD_METHOD: file_routes.serve_upload,
    "/stapes.v1.InteractionService/ReadAudio": file_routes.serve_audio,
    "/stapes.v1.InteractionService/ReadTranscript": file_routes.serve_transcript,
    "/stapes.v1.ProfileService/UploadLanguageModel": file_routes.serve_ngram_upload,
    "/stapes.v1.ProfileService/AdaptSpeaker": file_routes.serve_speaker_adaptation,
}


class HttpServer:
    def __init__(self, dispatcher: RequestDispatcher, access: AccessSettings) -> None:
        self._dispatcher = dispatcher
        self._access = access
        self._ssl_context = create_reloading_ssl_context(access.tls_dir) if access.tls_dir else None
        self._runner: web.AppRunner | None = None
        self._active_tasks: set[asyncio.Task[Any]] = set()
        self._is_draining = False

    async def start(self, host: str, port: int | None = None) -> str:
        """Listens on `host` and `port`, and returns the server's URL."""
        self._runner = web.AppRunner(
            self._build_application(OriginPolicy(self._access, is_loopback(host))),
            handler_cancellation=True,
            auto_decompress=False,
            keepalive_timeout=KEEP_ALIVE_SECONDS,
            shutdown_timeout=SHUTDOWN_TIMEOUT_SECONDS,
            # aiohttp's logs quote queries and malformed headers, which hold patient ids and keys.
            access_log=None,
            logger=logging.Logger("discarded", logging.CRITICAL),
        )
        await self._runner.setup()
        # Without `port`, falls back to a free port if DEFAULT_HTTP_PORT is in use.
        listener = _bind_socket(host, [DEFAULT_HTTP_PORT, 0] if port is None else [port])
        await web.SockSite(self._runner, listener, ssl_context=self._ssl_context).start()
        return f"{'https' if self._ssl_context else 'http'}://{host}:{listener.getsockname()[1]}"

    async def stop(self, drain_seconds: float) -> None:
        """Stops listening, waits up to `drain_seconds` for active calls, and cancels the rest."""
        self._is_draining = True
        if self._runner:
            for site in self._runner.sites:
                await site.stop()
            if self._active_tasks:  # drain first: aiohttp's cleanup stops reading from connections
                _, pending = await asyncio.wait(self._active_tasks, timeout=drain_seconds)
                for task in pending:
                    task.cancel()
            await self._runner.cleanup()

    def _build_application(self, policy: OriginPolicy) -> web.Application:
        @web.middleware
        async def handle_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
            try:
                policy.check_host(request)
                if request.match_info.http_exception:
                    raise NotFoundError("unknown route: see /openapi.json")
                return await handler(request)
            except Exception as error:
                response = build_error_response(request, error)
            if request.writer.output_size:  # the response has begun, so only an abort signals it
                raise ConnectionAbortedError
            if self._is_draining:
                response.force_close()
            return response

        app = web.Application(middlewares=[handle_errors], client_max_size=MAX_MESSAGE_BYTES)
        app.on_response_prepare.append(policy.add_headers)
        routes = {name: method.route.split() for name, method in self._dispatcher.methods.items()}
        for name, (verb, path) in routes.items():
            app.router.add_route(verb, path, partial(self._serve_call, policy, name))
        for path in {path for _, path in routes.values()}:
            app.router.add_route("OPTIONS", path, policy.serve_preflight)
        app.router.add_get("/openapi.json", self._serve_openapi_document)
        app.router.add_get("/", partial(_serve_file, CONSOLE_DIRECTORY / "index.html"))
        for file in filter(Path.is_file, CONSOLE_DIRECTORY.rglob("*")):
            path = f"/console/{file.relative_to(CONSOLE_DIRECTORY).as_posix()}"
            app.router.add_get(path, partial(_serve_file, file))
        return app

    async def _serve_call(
        self, policy: OriginPolicy, rpc_name: str, request: web.Request
    ) -> web.StreamResponse:
        policy.check_origin(request)
        if self._is_draining:
            raise UnavailableError("the server is shutting down")
        self._active_tasks.add(task := asyncio.current_task() or request.task)
        task.add_done_callback(self._active_tasks.discard)
        handler: RouteHandler
        if rpc_name == file_routes.CREATE_METHOD and request.content_type != JSON_MEDIA_TYPE:
            rpc_name, handler = file_routes.UPLOAD_METHOD, file_routes.serve_job_submission
        elif rpc_name in NON_JSON_HANDLERS:
            handler = NON_JSON_HANDLERS[rpc_name]
        elif RPCS[rpc_name].client_streaming:
            return await serve_websocket(request, self._open_call(rpc_name, request))
        else:
            handler = serve_ndjson_stream if RPCS[rpc_name].server_streaming else serve_unary_rpc
        async with self._open_call(rpc_name, request) as call:
            return await handler(request, call)

    @asynccontextmanager
    async def _open_call(
        self, rpc_name: str, request: web.Request
    ) -> AsyncIterator[AuthenticatedCall]:
        metadata = {header.lower(): value for header, value in request.headers.items()}
        if key := get_subprotocol_key(request):
            metadata["authorization"] = f"Bearer {key}"
        async with self._dispatcher.admit_call(rpc_name, metadata, request.remote or "") as call:
            try:
                yield call
            except ConnectionError:  # a client disconnect is not a server error
                raise asyncio.CancelledError from None

    async def _serve_openapi_document(self, _: web.Request) -> web.Response:
        return web.json_response(build_openapi_document(self._dispatcher.methods))


async def _serve_file(path: Path, _: web.Request) -> web.FileResponse:
    return web.FileResponse(path)


def _bind_socket(host: str, ports: list[int]) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    ip, is_dual_stack = host.strip("[]"), host == "[::]"
    for port in ports:
        with suppress(OSError):
            return socket.create_server((ip, port), family=family, dualstack_ipv6=is_dual_stack)
    raise InvalidInputError(f"cannot listen on {host}:{ports[0]}: the port may be in use")
