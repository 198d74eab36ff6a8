"""Serves RPCs as REST routes, building each request message from the path, body or query."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

from aiohttp import web

from stapes.errors import IdleError, InvalidInputError, TooLongError
from stapes.gateway.dispatcher import AuthenticatedCall
from stapes.gateway.http.error_responses import build_error_body
from stapes.gateway.http.json_codec import MAX_MESSAGE_BYTES, encode_json, parse_json, parse_query
from stapes.gateway.rpc_descriptors import RPCS

JSON_MEDIA_TYPE = "application/json"
NDJSON_MEDIA_TYPE = "application/x-ndjson"
NDJSON_HEADERS = {"Content-Type": NDJSON_MEDIA_TYPE, "X-Accel-Buffering": "no"}
BODY_TIMEOUT_SECONDS = 60


async def serve_unary_rpc(request: web.Request, call: AuthenticatedCall) -> web.Response:
    return await invoke_unary_rpc(call, await parse_request(request, call))


async def serve_ndjson_stream(request: web.Request, call: AuthenticatedCall) -> web.StreamResponse:
    """Streams `call`'s responses as JSON lines. A mid-stream error becomes the last line."""
    response = web.StreamResponse(headers=NDJSON_HEADERS)
    try:
        async with aclosing(call.stream_responses(await parse_request(request, call))) as messages:
            async for message in messages:
                await response.prepare(request)
                await response.write(f"{await encode_json(message)}\n".encode())
    except Exception as error:
        if not response.prepared or isinstance(error, ConnectionError):
            raise
        await response.write(f"{json.dumps(build_error_body(error))}\n".encode())
    return response


async def invoke_unary_rpc(call: AuthenticatedCall, rpc_request: Any) -> web.Response:
    """Runs `call` on `rpc_request`, a message or a stream, and returns the JSON HTTP response."""
    text = await encode_json(await call.get_response(rpc_request))
    return web.Response(text=text, content_type=JSON_MEDIA_TYPE)


async def parse_request(request: web.Request, call: AuthenticatedCall, *ignored_names: str) -> Any:
    """Returns `request` as the RPC's input message, skipping query keys in `ignored_names`."""
    descriptor = RPCS[call.rpc_name].input_type
    pairs = [pair for pair in request.query.items() if pair[0] not in ignored_names]
    if not request.body_exists or "id" in request.match_info:
        return parse_query([*request.match_info.items(), *pairs], descriptor)
    if pairs:
        raise InvalidInputError("fields must be in either the body or the query, not both")
    try:
        async with enforce_body_timeout():
            message = await parse_json(await request.read(), descriptor)
    except web.HTTPRequestEntityTooLarge:
        raise TooLongError(f"the body exceeds the limit of {MAX_MESSAGE_BYTES >> 20} MB") from None
    if name := request.match_info.get("name"):
        if message.name not in ("", name):
            raise InvalidInputError("name differs between the path and the body")
        message.name = name
    return message


@asynccontextmanager
async def enforce_body_timeout() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
            yield
    except TimeoutError:
        raise IdleError(f"the body did not arrive within {BODY_TIMEOUT_SECONDS} s") from None
