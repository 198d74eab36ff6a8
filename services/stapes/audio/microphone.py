"""Records from the default microphone."""

import queue
import threading
from collections.abc import Iterator

from stapes.errors import InvalidInputError

BLOCK_SECONDS = 0.05
MAX_BACKLOG_SECONDS = 600  # audio is buffered while a model loads or the server lags
READ_TIMEOUT_SECONDS = 2


class Microphone:
    """Captures mono 16-bit samples at the device's default rate until `stop` is called."""

    def __init__(self) -> None:
        try:
            import sounddevice
        except OSError:
            raise InvalidInputError(
                "the microphone needs PortAudio (libportaudio2 on Debian); or pass a file"
            ) from None
        self._blocks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._stopped = threading.Event()
        self._has_overflowed = False
        try:
            self.sample_rate = int(sounddevice.query_devices(kind="input")["default_samplerate"])
            block_size = int(self.sample_rate * BLOCK_SECONDS)
            self._stream = sounddevice.RawInputStream(
                self.sample_rate, block_size, channels=1, dtype="int16", callback=self._add_block
            )
            self._stream.start()
        except sounddevice.PortAudioError as error:
            raise InvalidInputError(f"cannot open a microphone ({error}); or pass a file") from None

    def stop(self) -> None:
        self._stopped.set()

    def read_chunks(self) -> Iterator[bytes]:
        try:
            while not (self._stopped.is_set() and self._blocks.empty()):
                yield self._blocks.get(timeout=READ_TIMEOUT_SECONDS)
        except queue.Empty:
            if not self._stopped.is_set():
                raise InvalidInputError("the microphone stopped sending audio") from None
        finally:
            self._stream.close()
        if self._has_overflowed:
            raise InvalidInputError(f"recording stopped: backlog exceeds {MAX_BACKLOG_SECONDS} s")

    def _add_block(self, block: bytes, *_: object) -> None:
        if self._blocks.qsize() * BLOCK_SECONDS > MAX_BACKLOG_SECONDS:
            self._has_overflowed = True
            self.stop()
        if not self._stopped.is_set():
            self._blocks.put(bytes(block))
