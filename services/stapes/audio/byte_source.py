"""Adapts a stream of chunks to a file-like object for a decoder."""

from collections.abc import Iterator

from stapes.core.audio_format import validate_size

READ_BYTES = 1 << 16


class ByteSource:
    """A non-seekable file over a blocking iterator of chunks."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = bytearray()
        self._pending_error: Exception | None = None
        self._total_bytes = 0

    def read(self, byte_count: int) -> bytes:
        """Consumes and returns up to `byte_count` bytes, blocking while the buffer is empty."""
        self.peek(1)
        data = bytes(self._buffer[:byte_count])
        del self._buffer[:byte_count]
        return data

    def peek(self, byte_count: int, offset: int = 0) -> bytes:
        """Returns up to `byte_count` bytes at `offset`, without consuming them. May block."""
        end = offset + byte_count
        try:
            while len(self._buffer) < end and (chunk := next(self._chunks, None)) is not None:
                self._total_bytes += len(chunk)
                validate_size(self._total_bytes)
                self._buffer += chunk
        except Exception as error:
            # FFmpeg sees end of file, so that it flushes its buffered audio.
            self._pending_error, self._chunks = error, iter(())
        return bytes(self._buffer[offset:end])

    def read_exactly(self, byte_count: int) -> Iterator[bytes]:
        """Yields the next `byte_count` bytes. Raises `EOFError` if the stream ends first."""
        while byte_count:
            if not (data := self.read(min(byte_count, READ_BYTES))):
                raise EOFError
            byte_count -= len(data)
            yield data

    def read_remaining(self) -> Iterator[bytes]:
        return iter(lambda: self.read(READ_BYTES), b"")

    def raise_pending_error(self) -> None:
        if self._pending_error:
            raise self._pending_error
