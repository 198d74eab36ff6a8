"""Persists a live conversation's audio on arrival, independently of transcription lag."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import aclosing, suppress

from stapes.core.async_streams import Stream
from stapes.core.stream_items import KeytermsUpdate, PipelineInput
from stapes.errors import InvalidInputError, StapesError
from stapes.gateway.request_stream import AUDIO_CHUNK_BYTES, split_audio
from stapes.runtime.executors import AsyncExecutor, iterate_in_thread
from stapes.store.writers import LiveWriter

FLUSH_INTERVAL_SECONDS = 1.0
FLUSH_THRESHOLD_BYTES = 1 << 20  # reached only by a caller that sends faster than real time
MAX_PENDING_CONTROLS = 30_000  # control messages awaiting transcription; flushes are small
MAX_KEYTERM_LISTS = 8  # among those; the oldest is dropped

Acknowledge = Callable[[int], None]  # receives the number of stored bytes


class AudioRecorder:
    """Stores incoming audio, and replays stored audio and live requests to the pipeline."""

    def __init__(
        self, writer: LiveWriter, executor: AsyncExecutor, offset: int, acknowledge: Acknowledge
    ) -> None:
        self._writer = writer
        self._executor = executor
        self._acknowledge = acknowledge
        self._offset = offset  # of the next request; below `_stored_bytes` during retransmission
        self._stored_bytes = writer.audio_bytes
        self._buffer = bytearray()  # audio that is not stored yet
        self._write_lock = asyncio.Lock()
        self._write_error: StapesError | None = None
        self._controls: deque[tuple[int, PipelineInput | None]] = deque()  # None ends the stream
        self._free_slots = asyncio.Semaphore(MAX_PENDING_CONTROLS)
        self._has_input = asyncio.Event()

    async def record_requests(self, requests: Stream[PipelineInput]) -> None:
        stored_parts = iterate_in_thread(self._writer.read_audio(self._offset))
        async with aclosing(requests), aclosing(stored_parts):
            expected = bytearray()
            async for request in requests:
                if not isinstance(request, bytes):
                    await self._enqueue_control(request)
                    continue
                retransmitted = request[: max(0, self._stored_bytes - self._offset)]
                while len(expected) < len(retransmitted):
                    expected += await anext(stored_parts)
                if not expected.startswith(retransmitted):  # discarding it would lose new speech
                    raise InvalidInputError(
                        f"the audio differs from the {self._stored_bytes:,} bytes that are stored: "
                        "to append, resume at that audio_offset"
                    )
                del expected[: len(retransmitted)]
                self._buffer += request[len(retransmitted) :]
                self._offset += len(request)
                self._has_input.set()
                if len(self._buffer) >= FLUSH_THRESHOLD_BYTES:
                    await self.flush()
        self._offset = max(self._offset, self._stored_bytes)
        await self._enqueue_control(None)

    async def run_flush_loop(self) -> None:
        while True:
            await asyncio.sleep(FLUSH_INTERVAL_SECONDS)
            await self.flush()

    async def flush(self) -> None:
        """Waits until all received audio is stored. Cancellation does not abort the write."""
        await asyncio.shield(self._write_buffer())

    async def close(self) -> None:
        with suppress(StapesError):  # the caller retains unacknowledged audio
            await self.flush()

    async def replay_requests(self, offset: int) -> Stream[PipelineInput]:
        while True:
            if offset < min(self._replay_limit, self._stored_bytes):
                async with aclosing(iterate_in_thread(self._writer.read_audio(offset))) as parts:
                    async for part in parts:
                        data = part[: self._replay_limit - offset]
                        for chunk in split_audio(data):
                            offset += len(chunk)
                            yield chunk
                        if len(data) < len(part):
                            break
            elif offset < self._replay_limit:
                start = offset - self._stored_bytes
                offset = min(self._replay_limit, offset + AUDIO_CHUNK_BYTES)
                yield bytes(self._buffer[start : offset - self._stored_bytes])
            elif self._controls:
                self._free_slots.release()
                if (control := self._controls.popleft()[1]) is None:
                    return
                yield control
            else:
                self._has_input.clear()
                await self._has_input.wait()

    @property
    def _replay_limit(self) -> int:
        """The byte offset of the next control message, or else the end of the received audio."""
        return self._controls[0][0] if self._controls else self._offset

    async def _enqueue_control(self, control: PipelineInput | None) -> None:
        await self.flush()
        if isinstance(control, KeytermsUpdate):
            updates = [entry for entry in self._controls if isinstance(entry[1], KeytermsUpdate)]
            if len(updates) >= MAX_KEYTERM_LISTS:
                self._controls.remove(updates[0])
                self._free_slots.release()
        await self._free_slots.acquire()
        self._controls.append((self._offset, control))
        self._has_input.set()

    async def _write_buffer(self) -> None:
        async with self._write_lock:
            if self._write_error:  # the failed write may have committed; only a resume can tell
                raise self._write_error
            if data := bytes(self._buffer):
                try:
                    await self._executor.run(self._writer.append_audio, data)
                except StapesError as error:
                    self._write_error = error
                    raise
                del self._buffer[: len(data)]
                self._stored_bytes += len(data)
                self._acknowledge(self._stored_bytes)
