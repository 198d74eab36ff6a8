"""Bidirectional RPCs over WebSocket. Text frames are JSON messages; binary frames are audio."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, suppress
from typing import Any

from aiohttp import WSCloseCode, WSMessage, WSMsgType, web
from google.protobuf.descriptor import Descriptor
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode

from stapes.core.async_streams import Stream
from stapes.errors import InvalidInputError, UnavailableError
from stapes.gateway.dispatcher import AuthenticatedCall
from stapes.gateway.http.error_responses import build_error_body
from stapes.gateway.http.json_codec import MAX_MESSAGE_BYTES, encode_json, parse_json
from stapes.gateway.rpc_descriptors import RPCS

SUBPROTOCOL = "stapes.v1"
BEARER_PREFIX = "bearer."  # browsers cannot set WebSocket headers, and URLs are logged
CLOSE_CODE_BASE = 4000
PING_INTERVAL_SECONDS = 20  # proxies close idle connections
RECEIVE_TIMEOUT_SECONDS = 60  # without any frame, including a pong

FrameQueue = asyncio.Queue[WSMessage | None]  # None means that the connection is lost


def get_subprotocol_key(request: web.Request) -> str:
    keys = (name for name in _parse_subprotocols(request) if name.startswith(BEARER_PREFIX))
    return next(keys, "").removeprefix(BEARER_PREFIX)


async def serve_websocket(
    request: web.Request, admission: AbstractAsyncContextManager[AuthenticatedCall]
) -> web.StreamResponse:
    """Runs the call from `admission` over a WebSocket; an error becomes the last text frame."""
    socket = web.WebSocketResponse(
        protocols=[SUBPROTOCOL], compress=False, max_msg_size=MAX_MESSAGE_BYTES + 1
    )
    protocols = _parse_subprotocols(request)
    if protocols and SUBPROTOCOL not in protocols:  # aiohttp would log them, including the key
        raise InvalidInputError(f"the subprotocols must include {SUBPROTOCOL}")
    if not socket.can_prepare(request):
        raise InvalidInputError("this route requires a WebSocket upgrade")
    await socket.prepare(request)  # before admission: a page cannot read an HTTP error status
    code: int = WSCloseCode.OK
    try:
        async with admission as call, _open_frame_queue(socket) as frames:
            messages = _decode_frames(frames, RPCS[call.rpc_name].input_type)
            async with aclosing(call.stream_responses(messages)) as responses:
                async for response in responses:
                    await socket.send_str(await encode_json(response))
    except Exception as error:
        body = build_error_body(error)
        code = CLOSE_CODE_BASE + StatusCode[body["error"]["status"]].value[0]
        with suppress(ConnectionError):
            await socket.send_str(json.dumps(body))
    await socket.close(code=code)
    return socket


def _parse_subprotocols(request: web.Request) -> list[str]:
    return request.headers.get("Sec-WebSocket-Protocol", "").replace(",", " ").split()


@asynccontextmanager
async def _open_frame_queue(socket: web.WebSocketResponse) -> AsyncIterator[FrameQueue]:
    """Yields a queue of received frames, while background tasks read `socket` and send pings."""
    # aiohttp's built-in heartbeat would treat a client under backpressure as disconnected.
    frames: FrameQueue = asyncio.Queue(1)

    async def receive_frames() -> None:
        try:
            while not socket.closed:  # also after the end message, to reply to pings
                await frames.put(await socket.receive(RECEIVE_TIMEOUT_SECONDS))
        except (TimeoutError, ConnectionError):
            await frames.put(None)

    async def send_pings() -> None:
        while True:
            await asyncio.sleep(PING_INTERVAL_SECONDS)
            await socket.ping()

    tasks = [asyncio.create_task(receive_frames()), asyncio.create_task(send_pings())]
    try:
        yield frames
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _decode_frames(frames: FrameQueue, descriptor: Descriptor) -> Stream[Any]:
    message_class: Any = GetMessageClass(descriptor)
    while frame := await frames.get():
        if frame.type is WSMsgType.BINARY:
            yield message_class(audio=frame.data)
        elif frame.type is WSMsgType.TEXT:
            yield await parse_json(frame.data, descriptor)
        else:
            return
    raise UnavailableError(f"the WebSocket received no frame for {RECEIVE_TIMEOUT_SECONDS} s")
