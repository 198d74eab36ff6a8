"""Reads a job's stored audio, and repairs the end of a truncated live stream."""

import logging
import struct
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import IO, cast

import av

from stapes.audio.byte_source import ByteSource
from stapes.audio.container import SUPPORTED_FORMATS, open_container
from stapes.core.transcript import SAMPLE_RATE
from stapes.errors import InvalidInputError, StorageError
from stapes.protocol.raw_audio import get_frame_bytes
from stapes.store.jobs import Lease

OUTPUT_CHUNK_BYTES = 1 << 16
UNKNOWN_WAV_SIZE = 0xFFFF_FFFF
log = logging.getLogger(__name__)


def read_job_audio(
    lease: Lease, stop_event: threading.Event, retry_seconds: float
) -> Generator[bytes, None, None]:
    """Yields the audio of `lease`, without its incomplete last frame if `lease.is_truncated`."""
    with closing(_read_audio_with_retry(lease, stop_event, retry_seconds)) as chunks:
        if not lease.is_truncated:
            yield from chunks
        elif lease.config.HasField("raw_audio"):
            yield from _align_chunks_to_frames(chunks, get_frame_bytes(lease.config.raw_audio))
        else:
            yield from _transcode_audio_to_wav(chunks)


def _read_audio_with_retry(
    lease: Lease, stop_event: threading.Event, retry_seconds: float
) -> Generator[bytes, None, None]:
    """Yields the audio of `lease`, and retries after a StorageError until `stop_event` is set."""
    offset = 0
    while True:
        try:
            for chunk in lease.read_audio(offset):
                offset += len(chunk)
                yield chunk
            return
        except StorageError as error:
            log.warning("waiting for storage: %s", error)
            if stop_event.wait(retry_seconds):
                raise


def _align_chunks_to_frames(chunks: Iterator[bytes], frame_bytes: int) -> Iterator[bytes]:
    remainder = b""
    for chunk in chunks:
        data = remainder + chunk
        aligned_size = len(data) - len(data) % frame_bytes
        yield data[:aligned_size]
        remainder = data[aligned_size:]


def _transcode_audio_to_wav(chunks: Iterator[bytes]) -> Iterator[bytes]:
    resampler, wav = None, bytearray()
    for frame in _decode_frames(ByteSource(chunks)):
        if resampler is None:
            resampler = av.AudioResampler("s16", frame.layout, SAMPLE_RATE)
            wav += _build_wav_header(frame.layout.nb_channels)
        wav += b"".join(part.to_ndarray().tobytes() for part in resampler.resample(frame))
        if len(wav) >= OUTPUT_CHUNK_BYTES:
            yield bytes(wav)
            wav.clear()
    if resampler is None:
        raise InvalidInputError(f"the stream contains no decodable {SUPPORTED_FORMATS} audio")
    yield bytes(wav) + b"".join(part.to_ndarray().tobytes() for part in resampler.resample(None))


def _decode_frames(source: ByteSource) -> Iterator[av.AudioFrame]:
    try:
        with open_container(cast(IO[bytes], source)) as container:
            for stream in container.streams.audio[:1]:
                yield from container.decode(stream)
    except av.FFmpegError:
        if source.peek(1):
            raise InvalidInputError("the audio is corrupt before its end") from None
    source.raise_pending_error()


def _build_wav_header(channel_count: int) -> bytes:
    layout = 1, channel_count, SAMPLE_RATE, SAMPLE_RATE * channel_count * 2, channel_count * 2, 16
    fields = b"RIFF", UNKNOWN_WAV_SIZE, b"WAVEfmt ", 16, *layout, b"data", UNKNOWN_WAV_SIZE
    return struct.pack("<4sI8sI2H2I2H4sI", *fields)
