"""Decodes audio files and containers as their bytes arrive."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, cast

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from stapes.audio import framing
from stapes.audio.byte_source import ByteSource
from stapes.audio.framing import TAG_SIGNATURES, CorruptAudioError
from stapes.audio.resampler import Resampler, Tracks
from stapes.audio.wav import WavHeader, parse_wav_header, read_pcm_samples, read_wav_bytes
from stapes.core.acoustic import Samples
from stapes.core.audio_format import MAX_HOURS, validate_duration, validate_size
from stapes.errors import InvalidInputError

OPEN_OPTIONS = {
    # Playlists and scripts reference other files and hosts. Allow only self-contained formats
    # and no protocols, so that the decoder reads nothing but its input bytes.
    "format_whitelist": "wav,aiff,flac,mp3,aac,mov,ogg,matroska",
    "protocol_whitelist": "none",
    # Start on the first packet instead of reading seconds ahead.
    "probesize": "32",
    "analyzeduration": "1",
    "max_probe_packets": "1",
}
WAV_OPTIONS = OPEN_OPTIONS | {"max_size": "256"}  # short packets; other demuxers warn about it
SUPPORTED_FORMATS = "WAV, FLAC, MP3, M4A, Ogg or WebM"
# FFmpeg's own format probe waits for 2 KB: half a second of Opus.
FORMAT_BY_MAGIC = {b"RIFF": "wav", b"fLaC": "flac", b"OggS": "ogg", b"\x1aE\xdf\xa3": "matroska"}
FRAMING_BY_FORMAT = {"ogg": framing.measure_ogg_page, "matroska": framing.measure_matroska_element}
CODEC_PADDING_SECONDS = 0.2  # tolerated shortfall from the declared duration

AudioChunk = tuple[NDArray[Any], int]  # [channels, samples], and their rate


def decode_container(chunks: Iterator[bytes]) -> Iterator[Samples]:
    """Yields the samples decoded from `chunks`, mixed to mono."""
    return (tracks[0] for tracks in decode_tracks(chunks))


def decode_tracks(chunks: Iterator[bytes], separate_channel_count: int = 0) -> Iterator[Tracks]:
    """Yields `separate_channel_count` tracks of `chunks`, or a mono mix if that count is 0."""
    source, resampler = ByteSource(chunks), Resampler(separate_channel_count)
    reader = _ContainerReader(source)
    try:
        for channels, rate in reader.read_chunks():
            yield resampler.resample_audio(channels, rate)
        yield resampler.drain_filters()
        if resampler.input_seconds < reader.declared_seconds - CODEC_PADDING_SECONDS:
            raise EOFError
        for _ in source.read_remaining():  # consume the input up to the caller's end
            pass
    except (EOFError, CorruptAudioError, av.FFmpegError) as error:
        source.raise_pending_error()  # the root cause, if the source failed
        message = _format_decode_error(error, resampler.input_seconds, reader.declared_seconds)
        raise InvalidInputError(message) from None
    except InvalidInputError:
        source.raise_pending_error()
        raise
    source.raise_pending_error()


def probe_duration(path: Path) -> float | None:
    """Returns the seconds of audio in `path`, or None if unknown.

    Raises `InvalidInputError` if the file exceeds the size or duration limit.
    """
    with suppress(OSError, av.FFmpegError):
        if path.is_file():  # reading a pipe would consume it
            validate_size(path.stat().st_size)
            with path.open("rb") as file, open_container(file) as container:
                return _measure_duration(container) if container.streams.audio else None
    return None


def open_container(file: IO[bytes], format_name: str | None = None) -> InputContainer:
    options = WAV_OPTIONS if format_name == "wav" else OPEN_OPTIONS
    return av.open(file, "r", format_name, container_options=options)


class _ContainerReader:
    def __init__(self, source: ByteSource) -> None:
        self._source = source
        self.declared_seconds = 0.0  # 0 if the header has no duration

    def read_chunks(self) -> Iterator[AudioChunk]:
        source = self._source
        if not source.peek(1):
            raise InvalidInputError("the audio is empty")
        framing.skip_id3_tags(source)
        format_name, wav = FORMAT_BY_MAGIC.get(source.peek(4)), parse_wav_header(source)
        self.declared_seconds = wav.duration_seconds if wav else framing.read_mp3_duration(source)
        validate_duration(self.declared_seconds)
        with ExitStack() as stack:
            chunks, can_stream = self._open_validated_chunks(format_name, wav)
            file = ByteSource(chunks)
            if wav and wav.is_integer_pcm:
                yield from ((channels, wav.sample_rate) for channels in read_pcm_samples(file, wav))
            else:
                input_file = cast(IO[bytes], file)
                if not can_stream:
                    input_file = stack.enter_context(tempfile.TemporaryFile())  # unlinked, private
                    input_file.writelines(file.read_remaining())
                    input_file.seek(0)
                container = _open_audio_file(input_file, format_name, needs_index=not can_stream)
                stack.enter_context(container)
                if not wav and not self.declared_seconds:
                    self.declared_seconds = _get_declared_seconds(container)
                validate_duration(self.declared_seconds)
                yield from map(_convert_frame_to_chunk, _decode_frames(container))
            for _ in file.read_remaining():
                pass
            file.raise_pending_error()

    def _open_validated_chunks(
        self, format_name: str | None, wav: WavHeader | None
    ) -> tuple[Iterator[bytes], bool]:
        """Returns the validated chunks of `_source`, and whether they decode without seeking."""
        source = self._source
        if wav:
            return read_wav_bytes(source, wav), True
        if format_name in FRAMING_BY_FORMAT:
            return framing.read_valid_units(source, FRAMING_BY_FORMAT[format_name]), True
        if source.peek(4, 4) != b"ftyp":
            return source.read_remaining(), True
        is_index_first, is_fragmented = framing.probe_mp4_layout(source)
        if is_fragmented:
            return framing.read_valid_units(source, framing.measure_mp4_box), is_index_first
        return source.read_remaining(), is_index_first


def _format_decode_error(error: Exception, decoded_seconds: float, declared_seconds: float) -> str:
    if not isinstance(error, EOFError):
        return f"the audio is corrupt or truncated at {decoded_seconds:.1f} s"
    total = f" of {declared_seconds:.1f} s" if declared_seconds > decoded_seconds else ""
    return f"the audio is truncated: it contains {decoded_seconds:.1f} s{total}"


def _open_audio_file(file: IO[bytes], format_name: str | None, needs_index: bool) -> InputContainer:
    try:
        container = open_container(file, format_name)
    except av.FFmpegError:
        raise InvalidInputError(
            "the M4A file is truncated or corrupt: its index cannot be read"
            if needs_index
            else f"not {SUPPORTED_FORMATS} audio, or its header is truncated"
        ) from None
    if not container.streams.audio:
        cause = "the file has no audio track" if container.streams else "the header is truncated"
        container.close()
        raise InvalidInputError(cause)
    return container


def _get_declared_seconds(container: InputContainer) -> float:
    stream = container.streams.audio[0]
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    # The container's duration is that of its longest track.
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0


def _measure_duration(container: InputContainer) -> float | None:
    """Returns the declared or summed packet duration of `container` in seconds, or None if 0."""
    stream, seconds = container.streams.audio[0], _get_declared_seconds(container)
    if not seconds or (seconds > MAX_HOURS * 3600 and container.format.name in ("mp3", "aac")):
        tick_seconds, seconds = float(stream.time_base or 0), 0
        for packet in container.demux(stream):
            seconds += (packet.duration or 0) * tick_seconds
            validate_duration(seconds)
    validate_duration(seconds)
    return seconds or None


def _decode_frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    """Yields the audio frames of `container`. Raises `CorruptAudioError` at a gap in the audio."""
    stream = container.streams.audio[0]
    if stream.codec_context is None:
        raise InvalidInputError("the audio's codec is not supported")
    is_flac = container.format.name == "flac"  # FLAC has checksums and sample numbers
    if is_flac:
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
    has_gap, has_audio, next_pts = False, False, None
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            has_gap |= is_flac or (has_audio and not bytes(packet).startswith(TAG_SIGNATURES))
            continue
        if is_flac and packet.pts is not None:
            has_gap |= next_pts is not None and packet.pts > next_pts
            next_pts = packet.pts + sum(frame.samples for frame in frames)
        if has_gap and frames:
            raise CorruptAudioError
        has_audio |= bool(frames)
        yield from frames
    if has_gap and is_flac:
        raise EOFError


def _convert_frame_to_chunk(frame: av.AudioFrame) -> AudioChunk:
    values = frame.to_ndarray()
    channels = values if frame.format.is_planar else np.reshape(values, (frame.samples, -1)).T
    return channels, frame.sample_rate
