"""The OpenAI-compatible endpoint: transcribes a file within the request and stores nothing."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing

from stapes.core.async_streams import Stream
from stapes.gateway.auth.request_context import RequestContext
from stapes.gateway.backend import Backend
from stapes.gateway.handlers.batch import transcribe_recording
from stapes.gateway.handlers.dictation import run_dictation
from stapes.protocol.messages import transcript_of
from stapes.v1.config_pb2 import ConversationConfig, DictationConfig
from stapes.v1.dictation_pb2 import DictateRequest, End
from stapes.v1.transcript_pb2 import Transcript

FileRequest = tuple[DictationConfig | ConversationConfig, AsyncIterator[bytes]]


async def transcribe_file(
    backend: Backend, context: RequestContext, read_request: Callable[[], Awaitable[FileRequest]]
) -> Transcript:
    config, audio = await read_request()
    if isinstance(config, ConversationConfig):
        with backend.stream_limiter.acquire_slot():
            return await transcribe_recording(
                backend, config, audio, lambda _: None, context.load_profile, is_stored=False
            )

    async def build_requests() -> Stream[DictateRequest]:
        yield DictateRequest(config=config)
        async for chunk in audio:
            yield DictateRequest(audio=chunk)
        yield DictateRequest(end=End())

    async with aclosing(run_dictation(backend, build_requests(), context.load_profile)) as stream:
        return transcript_of([response async for response in stream])
