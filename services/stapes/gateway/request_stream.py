"""Concurrency limits and request reading for streaming calls."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import TypeVar

from stapes.core.async_streams import Stream
from stapes.core.stream_items import CommandsUpdate, Flush, KeytermsUpdate, PipelineInput
from stapes.errors import IdleError, InvalidInputError, OverloadedError
from stapes.gateway.commands import resolve_commands
from stapes.gateway.requests import resolve_keyterms
from stapes.runtime.telemetry.metrics import LOAD_SHED
from stapes.v1.conversation_pb2 import ConverseRequest
from stapes.v1.dictation_pb2 import DictateRequest

T = TypeVar("T")
LiveRequest = DictateRequest | ConverseRequest

AUDIO_CHUNK_BYTES = 1 << 16  # the event loop serves other streams between chunks


class ConcurrencyLimiter:
    """Limits concurrent calls: raises `OverloadedError` when `limit` calls are active."""

    def __init__(self, limit: int, label: str) -> None:
        self._limit = limit
        self._label = label
        self.active_count = 0

    @contextmanager
    def acquire_slot(self) -> Iterator[None]:
        if self.active_count >= self._limit:
            LOAD_SHED.labels("stream").inc()
            raise OverloadedError(f"the server is at its limit of {self._limit} {self._label}")
        self.active_count += 1
        try:
            yield
        finally:
            self.active_count -= 1


async def read_message(messages: AsyncIterator[T], timeout_seconds: float) -> T:
    try:
        async with asyncio.timeout(timeout_seconds):
            return await anext(messages)
    except TimeoutError:
        raise IdleError(f"the stream sent nothing for {timeout_seconds:g} s") from None
    except StopAsyncIteration:
        # A half-close is indistinguishable from a cancellation, so it must not count as an end.
        raise InvalidInputError("the stream was closed without an end message") from None


async def read_live_requests(
    messages: AsyncIterator[LiveRequest], timeout_seconds: float, language: str = ""
) -> Stream[PipelineInput]:
    """Yields pipeline inputs until `end`. Raises if `messages` is idle for `timeout_seconds`."""
    while not (message := await read_message(messages, timeout_seconds)).HasField("end"):
        match message.WhichOneof("request"):
            case "audio":
                for chunk in split_audio(message.audio):
                    yield chunk
            case "flush":
                yield Flush()
            case "keyterms":
                yield KeytermsUpdate(resolve_keyterms(message.keyterms.keyterms))
            case "commands" if isinstance(message, DictateRequest):
                commands = await asyncio.to_thread(resolve_commands, message.commands, language)
                yield CommandsUpdate(commands)
            case None:
                raise InvalidInputError("a message must set audio, flush, keyterms or end")
            case field:
                raise InvalidInputError(f"{field} may only be the first message")


def split_audio(audio: bytes) -> Iterator[bytes]:
    return (audio[i : i + AUDIO_CHUNK_BYTES] for i in range(0, len(audio), AUDIO_CHUNK_BYTES))


def build_first_message_error(expected_fields: str, message: LiveRequest) -> InvalidInputError:
    actual = message.WhichOneof("request") or "an empty message"
    return InvalidInputError(f"the first message must be {expected_fields}, not {actual}")
