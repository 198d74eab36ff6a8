"""Reads WAV headers and integer samples without FFmpeg, which buffers the first 64 KB."""

import struct
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.audio.byte_source import ByteSource
from stapes.audio.framing import TAG_SIGNATURES
from stapes.core.audio_format import validate_layout
from stapes.errors import InvalidInputError

MIN_PLACEHOLDER_BYTES = 0x7FFF_0000  # streaming recorders write at least this size, or 0
MAX_HEADER_BYTES = 1 << 24
MAX_TRAILING_BYTES = 4096  # tolerated after the declared end of the file
WAVE_FORMAT_PCM, WAVE_FORMAT_EXTENSIBLE = 1, 0xFFFE


@dataclass(frozen=True, slots=True)
class WavHeader:
    encoding: int
    channel_count: int
    sample_rate: int
    frame_bytes: int
    header_bytes: int
    data_bytes: int  # 0 if the size was unknown when the header was written
    file_bytes: int

    @property
    def is_integer_pcm(self) -> bool:
        sample_bytes = self.frame_bytes / self.channel_count
        return self.encoding == WAVE_FORMAT_PCM and sample_bytes in (1, 2, 3, 4)

    @property
    def duration_seconds(self) -> float:
        """The declared duration, or 0 if `data_bytes` is 0 or the audio is compressed."""
        is_compressed = self.frame_bytes > 8 * self.channel_count or not self.frame_bytes
        return 0 if is_compressed else self.data_bytes / self.frame_bytes / self.sample_rate


def parse_wav_header(source: ByteSource) -> WavHeader | None:
    """Returns the WAV header of `source` without consuming it, or None if `source` is not WAV."""
    riff, offset, fmt_chunk = source.peek(8), 12, b""
    while riff[:4] == b"RIFF" and offset < MAX_HEADER_BYTES and (chunk := source.peek(8, offset)):
        offset, size = offset + 8, int.from_bytes(chunk[4:], "little")
        if chunk[:4] == b"fmt ":
            fmt_chunk = source.peek(min(size, 26), offset)
        elif chunk[:4] == b"data" and len(fmt_chunk) >= 16:
            encoding, channels, rate, _, frame_bytes = struct.unpack_from("<HHIIH", fmt_chunk)
            validate_layout(rate, channels)
            if encoding == WAVE_FORMAT_EXTENSIBLE:
                encoding = int.from_bytes(fmt_chunk[24:], "little")
            size = size if size < MIN_PLACEHOLDER_BYTES else 0
            end = max(int.from_bytes(riff[4:], "little") + 8, offset + size)
            return WavHeader(encoding, channels, rate, frame_bytes, offset, size, end)
        offset += size + size % 2
    return None


def read_wav_bytes(source: ByteSource, wav: WavHeader) -> Iterator[bytes]:
    """Yields the WAV bytes of `source`. Raises `InvalidInputError` if undeclared audio follows."""
    # Some programs overstate the size by a few bytes, so truncation is checked by duration.
    with suppress(EOFError) if wav.duration_seconds else nullcontext():
        yield from source.read_exactly(wav.header_bytes + wav.data_bytes)
    if not wav.data_bytes:
        yield from source.read_remaining()
    elif not source.peek(9).lstrip(b"\0").startswith(TAG_SIGNATURES):
        trailer_bytes = wav.file_bytes - wav.header_bytes - wav.data_bytes
        if sum(map(len, source.read_remaining())) > trailer_bytes + MAX_TRAILING_BYTES:
            raise InvalidInputError("the WAV header is corrupt: it omits part of the audio")


def read_pcm_samples(file: ByteSource, wav: WavHeader) -> Iterator[NDArray[Any]]:
    """Yields the integer samples of `file` as arrays of shape [channels, samples]."""
    for _ in file.read_exactly(wav.header_bytes):
        pass
    width, remainder = wav.frame_bytes // wav.channel_count, b""
    for chunk in file.read_remaining():
        data = remainder + chunk
        size = len(data) - len(data) % wav.frame_bytes
        values, remainder = np.frombuffer(data[:size], np.uint8).reshape(-1, width), data[size:]
        if width == 3:
            values = np.pad(values, ((0, 0), (1, 0)))
        if size:
            dtype = {1: "u1", 2: "<i2"}.get(width, "<i4")
            yield values.view(dtype).reshape(-1, wav.channel_count).T
