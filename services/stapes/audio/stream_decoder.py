"""Decodes a stream's bytes to samples, preserving the position of control messages."""

import asyncio
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import CancelledError
from contextlib import aclosing, suppress
from typing import Any, TypeVar

import numpy as np

from stapes.audio.container import decode_tracks
from stapes.audio.pcm import PcmDecoder
from stapes.audio.resampler import Tracks
from stapes.core.async_streams import Stream, prefetch_stream
from stapes.core.audio_format import PcmFormat
from stapes.core.stream_items import CommandsUpdate, Flush, KeytermsUpdate, PipelineInput
from stapes.core.transcript import to_samples

T = TypeVar("T")
DecodedItem = Tracks | Flush | KeytermsUpdate | CommandsUpdate

OUTPUT_CHUNK_SAMPLES = to_samples(2)  # a small chunk of compressed audio can hold hours of silence


def decode_stream(
    requests: Stream[PipelineInput], pcm: PcmFormat | None, separate_channel_count: int = 0
) -> Stream[DecodedItem]:
    """Returns `requests` with decoded audio: PCM in the format `pcm`, or a container if None."""
    if pcm:
        return _decode_pcm(requests, PcmDecoder(pcm, separate_channel_count))
    return _decode_container_in_thread(requests, separate_channel_count)


async def _decode_pcm(requests: Stream[PipelineInput], decoder: PcmDecoder) -> Stream[DecodedItem]:
    async with aclosing(requests):
        async for request in requests:
            yield decoder.decode_chunk(request) if isinstance(request, bytes) else request
    yield decoder.finish_decoding()


async def _decode_container_in_thread(
    requests: Stream[PipelineInput], separate_channel_count: int
) -> Stream[DecodedItem]:
    async with prefetch_stream(requests, 1) as prefetched:
        thread = _DecoderThread(prefetched, separate_channel_count)
        thread.start()
        try:
            while (item := await thread.output_queue.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            await thread.stop()


class _DecoderThread(threading.Thread):
    """Decodes one container in its own thread, since FFmpeg reads with a blocking call."""

    def __init__(self, requests: Stream[PipelineInput], separate_channel_count: int) -> None:
        super().__init__(name="decoder", daemon=True)
        self.output_queue: asyncio.Queue[DecodedItem | Exception | None] = asyncio.Queue(1)
        self._requests = requests
        self._separate_channel_count = separate_channel_count
        self._loop = asyncio.get_running_loop()
        self._buffer: list[Tracks] = []
        self._buffered_samples = 0
        self._pending_task: asyncio.Task[Any] | None = None
        self._stopped = False

    def run(self) -> None:
        result: Exception | None = None
        try:
            for audio in decode_tracks(self._read_chunks(), self._separate_channel_count):
                self._buffer.append(audio)
                self._buffered_samples += audio.shape[1]
                if self._buffered_samples >= OUTPUT_CHUNK_SAMPLES:
                    self._flush_buffer()
        except Exception as error:
            result = error
        with suppress(CancelledError):
            self._flush_buffer()
            self._run_coroutine(self.output_queue.put(result))

    async def stop(self) -> None:
        self._stopped = True
        if self._pending_task:
            self._pending_task.cancel()
        await asyncio.to_thread(self.join)

    def _read_chunks(self) -> Iterator[bytes]:
        while True:
            self._flush_buffer()
            request = self._run_coroutine(self._read_request())
            if request is None:
                return
            if isinstance(request, bytes):
                yield request
            else:
                self._run_coroutine(self.output_queue.put(request))

    async def _read_request(self) -> PipelineInput | None:
        return await anext(self._requests, None)

    def _flush_buffer(self) -> None:
        if self._buffer:
            audio, self._buffer, self._buffered_samples = np.hstack(self._buffer), [], 0
            self._run_coroutine(self.output_queue.put(audio))

    def _run_coroutine(self, coroutine: Coroutine[Any, Any, T]) -> T:
        async def await_coroutine() -> T:
            if self._stopped:
                coroutine.close()
                raise asyncio.CancelledError
            self._pending_task = asyncio.current_task()
            return await coroutine

        return asyncio.run_coroutine_threadsafe(await_coroutine(), self._loop).result()
