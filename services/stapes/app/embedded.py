"""A blocking client for a pipeline in this process, with no socket."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Generator, Iterable
from functools import cache
from typing import Any, TypeVar

from stapes.app.pipeline import Pipeline
from stapes.core.async_streams import Stream
from stapes.gateway.handlers.batch import transcribe_recording
from stapes.gateway.handlers.dictation import run_dictation
from stapes.protocol.loaded_profile import LoadedProfile
from stapes.protocol.messages import build_dictate_requests
from stapes.v1.config_pb2 import ConversationConfig, DictationConfig
from stapes.v1.dictation_pb2 import DictateResponse
from stapes.v1.transcript_pb2 import Transcript

T = TypeVar("T")
ProgressCallback = Callable[[float], None]


def _load_stored_profile(profile_name: str) -> LoadedProfile:
    from stapes.store.local import load_local_profile

    return load_local_profile(profile_name)


class EmbeddedClient:
    def __init__(self, pipeline: Pipeline) -> None:
        self._backend = pipeline.create_backend()
        self._load_profile = cache(_load_stored_profile)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="pipeline", daemon=True).start()

    def stream(
        self, config: DictationConfig, chunks: Iterable[bytes]
    ) -> Generator[DictateResponse, None, None]:
        requests = self._stream_iterable(build_dictate_requests(config, chunks))
        responses = run_dictation(self._backend, requests, self._load_profile)

        async def read_response() -> DictateResponse | None:
            return await anext(responses, None)

        while response := self._run_coroutine(read_response()):
            try:
                yield response
            except GeneratorExit:
                asyncio.run_coroutine_threadsafe(responses.aclose(), self._loop)
                raise

    def transcribe(
        self, config: ConversationConfig, chunks: Iterable[bytes], on_progress: ProgressCallback
    ) -> Transcript:
        audio = self._stream_iterable(chunks)
        job = transcribe_recording(
            self._backend, config, audio, on_progress, self._load_profile, False
        )
        return self._run_coroutine(job)

    def _run_coroutine(self, coroutine: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # on Ctrl-C

    async def _stream_iterable(self, source: Iterable[T]) -> Stream[T]:
        """Yields the items of the blocking iterable `source`, read on a daemon thread."""
        queue: asyncio.Queue[T | Exception | None] = asyncio.Queue()
        free_slots = threading.Semaphore(2)
        closed = threading.Event()

        def read_source() -> None:
            final_item: Exception | None = None
            try:
                for item in source:
                    self._loop.call_soon_threadsafe(queue.put_nowait, item)
                    free_slots.acquire()
                    if closed.is_set():
                        break
            except Exception as error:
                final_item = error
            self._loop.call_soon_threadsafe(queue.put_nowait, final_item)

        threading.Thread(target=read_source, name="source", daemon=True).start()
        try:
            while (item := await queue.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                free_slots.release()
                yield item
        finally:
            closed.set()
            free_slots.release()
