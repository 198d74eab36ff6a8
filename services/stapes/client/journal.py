"""Buffers a stream's input for replay, until the server acknowledges or finalizes it."""

import threading
from collections.abc import Iterator

from stapes.errors import StateError
from stapes.protocol.messages import CHUNK_BYTES
from stapes.v1.command_pb2 import Commands
from stapes.v1.dictation_pb2 import End, Flush, Keyterms

ControlMessage = Flush | Keyterms | Commands | End
JournalItem = bytes | ControlMessage

MAX_BYTES = 64 << 20  # 35 minutes of 16 kHz samples


class Journal:
    """A thread-safe buffer of audio and of the control messages at its byte offsets."""

    def __init__(self, start_offset: int = 0, eviction_bytes: int = 0) -> None:
        """Creates a journal whose first byte is at `start_offset`.

        At `MAX_BYTES`, `add_audio` blocks, or evicts the oldest `eviction_bytes` bytes if
        `eviction_bytes` is nonzero and at least `min_retained_bytes` of sent audio would remain.
        """
        self.min_retained_bytes = MAX_BYTES // 2
        self._eviction_bytes = eviction_bytes
        self._condition = threading.Condition()
        self._audio = bytearray()
        self._controls: list[tuple[int, ControlMessage]] = []
        self._start = self._sent_offset = self._released_offset = start_offset
        self._replay_id = 0
        self._sent_control_count = 0
        self._closed = False

    def get_unreleased_audio(self) -> tuple[int, bytes]:
        with self._condition:
            skipped_bytes = min(self._released_offset - self._start, len(self._audio))
            return self._start + skipped_bytes, bytes(self._audio[skipped_bytes:])

    def get_initial_keyterms(self) -> Keyterms | None:
        """Returns the last `Keyterms` before the first retained byte, or None if there is none."""
        with self._condition:
            earlier = [control for position, control in self._controls if position < self._start]
            updates = [control for control in earlier if isinstance(control, Keyterms)]
            return updates[-1] if updates else None

    def add_audio(self, audio: bytes) -> None:
        """Appends `audio`. If full, evicts or blocks; raises `StateError` if full and closed."""
        for offset in range(0, len(audio), CHUNK_BYTES):
            with self._condition:
                while len(self._audio) >= MAX_BYTES and not self._evict_audio():
                    if self._closed:
                        raise StateError(f"the stream is closed with {MAX_BYTES:,} bytes buffered")
                    self._condition.wait()
                self._audio += audio[offset : offset + CHUNK_BYTES]
                self._condition.notify_all()

    def add_control(self, control: ControlMessage) -> None:
        with self._condition:
            self._controls.append((self._start + len(self._audio), control))
            self._condition.notify_all()

    def release_audio(self, offset: int) -> None:
        """Releases the audio before `offset`, which may be past the end of the buffer."""
        with self._condition:
            self._released_offset = max(self._released_offset, offset)
            self._drop_released_audio()

    def acknowledge_flush(self) -> bool:
        """Removes the oldest pending `Flush`. Returns False if there is none."""
        with self._condition:
            types = [type(control) for _, control in self._controls]
            if Flush in types:
                self._drop_control(types.index(Flush))
                self._drop_released_audio()
            return Flush in types

    def start_replay(self) -> tuple[int, Iterator[JournalItem]]:
        """Returns the start offset and a blocking iterator of the items. Ends earlier replays."""
        with self._condition:
            self._replay_id += 1
            self._sent_offset, self._sent_control_count = self._start, 0
            self._condition.notify_all()
            return self._start, self._iterate_replay_items(self._replay_id)

    def wait_for_input(self) -> None:
        """Blocks until there is unreleased audio, a `Flush` or an `End`, or the journal closes."""

        def has_input() -> bool:
            has_audio = self._start + len(self._audio) > self._released_offset
            has_control = any(isinstance(control, Flush | End) for _, control in self._controls)
            return has_audio or has_control or self._closed

        with self._condition:
            self._condition.wait_for(has_input)

    def close(self) -> None:
        with self._condition:
            self._closed = True
            self._condition.notify_all()

    def _iterate_replay_items(self, replay_id: int) -> Iterator[JournalItem]:
        while True:
            with self._condition:
                while replay_id == self._replay_id and not self._closed:
                    if (item := self._dequeue_unsent_item()) is not None:
                        break
                    self._condition.wait()
                else:
                    return
            yield item

    def _dequeue_unsent_item(self) -> JournalItem | None:
        stop = self._sent_offset + CHUNK_BYTES
        if self._sent_control_count < len(self._controls):
            position, control = self._controls[self._sent_control_count]
            if position <= self._sent_offset:
                self._sent_control_count += 1
                return control
            stop = min(stop, position)
        audio = bytes(self._audio[self._sent_offset - self._start : stop - self._start])
        self._sent_offset += len(audio)
        self._drop_released_audio()
        self._condition.notify_all()
        return audio or None

    def _evict_audio(self) -> bool:
        evictable_bytes = self._sent_offset - self._start - self.min_retained_bytes
        if can_evict := 0 < self._eviction_bytes <= evictable_bytes:
            self._drop_audio_before(self._start + self._eviction_bytes)
        return can_evict

    def _drop_released_audio(self) -> None:
        """Drops released audio up to the first pending flush, which must replay at its offset."""
        flushes = [position for position, control in self._controls if isinstance(control, Flush)]
        self._drop_audio_before(min(self._released_offset, self._sent_offset, *flushes))

    def _drop_audio_before(self, offset: int) -> None:
        if offset <= self._start:
            return
        del self._audio[: offset - self._start]
        self._start = offset
        self._condition.notify_all()
        for update_type in (Keyterms, Commands):
            earlier = [control for position, control in self._controls if position < offset]
            indexes = [i for i, control in enumerate(earlier) if isinstance(control, update_type)]
            for index in reversed(indexes[:-1]):  # the last update supersedes the others
                self._drop_control(index)

    def _drop_control(self, index: int) -> None:
        del self._controls[index]
        self._sent_control_count -= index < self._sent_control_count
