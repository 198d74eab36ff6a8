"""Receives one upload, and rejects audio that cannot be transcribed as early as possible."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, cast

import av

from stapes.audio.container import SUPPORTED_FORMATS, decode_container, open_container
from stapes.core.audio_format import MAX_HOURS, validate_duration, validate_size
from stapes.errors import InvalidInputError
from stapes.protocol.raw_audio import get_byte_rate, get_frame_bytes
from stapes.store.writers import UploadWriter
from stapes.v1.interaction_pb2 import Upload

PART_BYTES = 2 << 20
ESTIMATED_DURATION_FORMATS = ("mp3", "aac")  # without a header, estimated from the initial bit rate


class UploadReceiver:
    """Validates and stores an upload, one part at a time, with blocking I/O."""

    def __init__(self, writer: UploadWriter) -> None:
        self._writer = writer
        self._raw_audio = writer.config.raw_audio if writer.config.HasField("raw_audio") else None
        self._digest = hashlib.sha256()

    def check_size(self, size_bytes: int) -> float | None:
        """Validates `size_bytes`; returns the duration in seconds for raw PCM, or else None."""
        validate_size(size_bytes)
        if self._raw_audio is None:
            return None
        validate_duration(seconds := size_bytes / get_byte_rate(self._raw_audio))
        return seconds

    def add_part(self, part: bytes) -> None:
        self.check_size(self._writer.audio_bytes + len(part))
        if self._raw_audio is None and not self._writer.audio_bytes:
            _validate_first_part(part)
        self._digest.update(part)
        self._writer.append_audio(part)

    def finish_upload(self, sha256: str) -> Upload:
        size, digest = self._writer.audio_bytes, self._digest.hexdigest()
        if not size:
            raise InvalidInputError("the audio is empty")
        if sha256.lower() != digest:
            raise InvalidInputError("end.sha256 does not match the received audio")
        if self._raw_audio and size % get_frame_bytes(self._raw_audio):
            raise InvalidInputError("the audio is truncated: it ends inside a sample")
        self._writer.complete_upload(digest, self.check_size(size) or _probe_duration(self._writer))
        return Upload(id=self._writer.id, sha256=digest)


def _validate_first_part(part: bytes) -> None:
    is_exhausted = False

    def read_chunks() -> Iterator[bytes]:
        nonlocal is_exhausted
        yield part
        is_exhausted = True

    try:
        next(decode_container(read_chunks()), None)
    except InvalidInputError:
        # Otherwise later parts may make it decodable, as when an M4A index is at the end.
        if not is_exhausted or len(part) < PART_BYTES:
            raise


def _probe_duration(writer: UploadWriter) -> float | None:
    """Validates the uploaded file, and returns its duration in seconds, or None if unknown."""
    file = _StoredFile(writer)
    try:
        with open_container(cast(IO[bytes], file)) as container:
            if not container.streams.audio:
                raise InvalidInputError("the file has no audio track")
            seconds = (container.duration or 0) / av.time_base
            is_estimate = container.format.name in ESTIMATED_DURATION_FORMATS
            if not seconds or (is_estimate and seconds > MAX_HOURS * 3600):
                seconds = _sum_packet_durations(container)
            validate_duration(seconds)
            return seconds or None
    except av.FFmpegError:
        message = f"not {SUPPORTED_FORMATS} audio, or its header is truncated"
        raise InvalidInputError(message) from None
    finally:
        if file.read_error:
            raise file.read_error


def _sum_packet_durations(container: av.container.InputContainer) -> float:
    """Returns the duration in seconds up to any corrupt packet. Raises above `MAX_HOURS`."""
    stream, seconds = container.streams.audio[0], 0.0
    time_base = float(stream.time_base or 0)
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            seconds += (packet.duration or 0) * time_base
            validate_duration(seconds)
    return seconds


class _StoredFile(io.RawIOBase):
    def __init__(self, writer: UploadWriter) -> None:
        self._writer = writer
        self._position = 0
        self._part = io.BytesIO()
        self._parts = writer.read_audio()
        self.read_error: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._writer.audio_bytes)[whence]
        if position != self._position:
            self._position, self._part = max(0, position), io.BytesIO()
            self._parts = self._writer.read_audio(self._position)
        return self._position

    def read(self, size: int = -1) -> bytes:
        if not (data := self._part.read(size)):
            try:
                self._part = io.BytesIO(next(self._parts, b""))
            except Exception as error:  # FFmpeg would print it and report a corrupt file
                self.read_error = error
            data = self._part.read(size)
        self._position += len(data)
        return data
