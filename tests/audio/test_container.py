"""Tests the container decoder on the output of real encoders."""

import io
import socket
import struct
from contextlib import suppress
from functools import cache

import av
import numpy as np
import pytest

from stapes.audio.container import decode_container, probe_duration
from stapes.core import audio_format
from stapes.core.transcript import SAMPLE_RATE, to_samples
from stapes.errors import InvalidInputError
from tests.support.audio import (
    build_silent_flac,
    encode_audio,
    encode_pcm,
    load_recording,
    split_chunks,
)

SPEECH = load_recording("plain")[: to_samples(6)]
FRAGMENTS = {"movflags": "empty_moov+default_base_moof", "frag_duration": "100000"}
SHORT_PAGES = {"page_duration": "100000"}
FORMATS = {
    "wav 8": ("wav", "pcm_u8", {}),
    "wav 16": ("wav", "pcm_s16le", {}),
    "wav 24, extensible": ("wav", "pcm_s24le", {}),
    "wav 32": ("wav", "pcm_s32le", {}),
    "wav float": ("wav", "pcm_f32le", {}),
    "wav mu-law": ("wav", "pcm_mulaw", {"rate": 8000}),
    "wav adpcm": ("wav", "adpcm_ima_wav", {}),
    "wav live": ("wav", "pcm_s16le", {"live": True}),
    "aiff": ("aiff", "pcm_s16be", {}),
    "flac": ("flac", "flac", {}),
    "flac live": ("flac", "flac", {"live": True}),
    "mp3": ("mp3", "libmp3lame", {}),
    "mp3 stereo": ("mp3", "libmp3lame", {"rate": 48000, "layout": "stereo"}),
    "mp3 without xing": ("mp3", "libmp3lame", {"live": True}),
    "m4a index last": ("ipod", "aac", {}),
    "m4a index first": ("ipod", "aac", {"options": {"movflags": "faststart"}}),
    "m4a fragments": ("mp4", "aac", {"live": True, "options": FRAGMENTS}),
    "ogg": ("ogg", "libopus", {"rate": 48000}),
    "ogg live": ("ogg", "libopus", {"live": True, "options": SHORT_PAGES}),
    "webm": ("webm", "libopus", {"rate": 48000}),
    "webm live": ("webm", "libopus", {"rate": 48000, "live": True}),
}
NO_LENGTH = ("wav live", "mp3 without xing")  # any prefix of these is a valid file


@pytest.fixture(autouse=True)
def assert_empty_stderr(capfd):
    yield
    assert capfd.readouterr().err == ""


@cache
def encode_speech(format_name):
    container, codec, options = FORMATS[format_name]
    return encode_audio(SPEECH, container, codec, **options)


def decode_bytes(data, chunk_size=4096):
    return np.concatenate(list(decode_container(iter(split_chunks(data, chunk_size)))))


def assert_same_waveform(expected, actual):
    """Asserts that `actual` equals `expected`, apart from codec delay, padding and noise."""
    assert -10 <= len(actual) - len(expected) < to_samples(0.2)
    size = 2 * len(actual)
    correlation = np.fft.irfft(np.fft.rfft(actual, size) * np.fft.rfft(expected, size).conj()).max()
    assert correlation > 0.9 * np.linalg.norm(actual) * np.linalg.norm(expected)
    assert 0.6 < actual.std() / expected.std() < 1.2


def build_id3_tag(picture_bytes):
    picture = b"\0image/jpeg\0\3\0" + np.random.default_rng(0).bytes(picture_bytes)
    body = b"APIC" + len(picture).to_bytes(4) + bytes(2) + picture
    return b"ID3\3\0\0" + bytes(len(body) >> shift & 127 for shift in (21, 14, 7, 0)) + body


def build_wav(riff_size, data_size, extra_chunk=b""):
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16)
    riff, data = b"RIFF" + struct.pack("<I", riff_size), b"data" + struct.pack("<I", data_size)
    return riff + b"WAVE" + layout + extra_chunk + data + encode_pcm(SPEECH)


def build_video(with_audio):
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as output:
        video_stream = output.add_stream("mpeg4", 1, width=16, height=16)
        if with_audio:
            with av.open(io.BytesIO(encode_speech("m4a index last"))) as source:
                audio_stream = output.add_stream_from_template(source.streams.audio[0])
                for packet in filter(lambda packet: packet.size, source.demux()):
                    packet.stream = audio_stream
                    output.mux(packet)
        for _ in range(9):
            output.mux(video_stream.encode(av.VideoFrame(16, 16)))
    return file.getvalue()


@pytest.mark.parametrize("format_name", FORMATS)
def test_decoding_is_independent_of_chunk_size(format_name):
    data = encode_speech(format_name)
    expected = decode_bytes(data, len(data))
    assert_same_waveform(SPEECH, expected)
    chunks = [*split_chunks(data[:20_000], 1), b"", *split_chunks(data[20_000:], 997)]
    assert np.array_equal(np.concatenate(list(decode_container(iter(chunks)))), expected)


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 44100, 48000, 96000])
def test_sample_rate_is_converted(rate):
    assert_same_waveform(SPEECH, decode_bytes(encode_audio(SPEECH, "wav", "pcm_s16le", rate)))


@pytest.mark.parametrize("layout", ["stereo", "3.0", "5.1", "7.1", "9.1.6"])
@pytest.mark.parametrize(("container", "codec"), [("wav", "pcm_s16le"), ("ipod", "aac")])
def test_downmix_preserves_level_of_single_active_channel(layout, container, codec):
    rows = np.zeros((av.AudioLayout(layout).nb_channels, to_samples(2)), np.float32)
    rows[1] = SPEECH[: to_samples(2)]
    assert_same_waveform(rows[1], decode_bytes(encode_audio(rows, container, codec, layout=layout)))


SIZE = 2 * len(SPEECH)
LIST = b"LIST" + struct.pack("<I", 12) + b"INFOINAM" + bytes(4)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(build_wav(0, 0), id="sizes of zero"),
        pytest.param(build_wav(36, 0), id="never updated"),
        pytest.param(build_wav(0xFFFF_FFFF, 0xFFFF_FFFF), id="all ones"),
        pytest.param(build_wav(0x7FFF_F024, 0x7FFF_F000), id="sox"),
        pytest.param(build_wav(0x8000_0024, 0x8000_0000), id="arecord"),
        pytest.param(build_wav(SIZE + 44, SIZE + 44), id="size counts the header"),
        pytest.param(build_wav(SIZE + 56, SIZE) + LIST, id="list after"),
        pytest.param(build_wav(SIZE + 36, SIZE) + build_id3_tag(50_000), id="cover art after"),
        pytest.param(
            build_wav(0, SIZE, b"JUNK\x01\0\2\0" + bytes(0x20002)), id="long odd chunk before"
        ),
    ],
)
def test_nonstandard_wav_header_is_accepted(data):
    assert np.array_equal(decode_bytes(data), SPEECH)


@pytest.mark.parametrize(
    "format_name", ["mp3", "mp3 without xing", "flac", "ogg", "webm", "wav float"]
)
@pytest.mark.parametrize(
    ("prefix", "suffix"),
    [(build_id3_tag(3_000_000), b""), (b"", b"TAG" + bytes(125)), (b"", build_id3_tag(100_000))],
    ids=["cover art before", "tag after", "cover art after"],
)
def test_tags_are_ignored(format_name, prefix, suffix):
    assert_same_waveform(SPEECH, decode_bytes(prefix + encode_speech(format_name) + suffix))


@pytest.mark.parametrize("format_name", ["mp3", "flac", "wav float", "m4a index last"])
def test_metadata_that_is_not_utf8_is_ignored(format_name):
    data = encode_speech(format_name)
    assert b"Lavf" in data  # the encoder tag
    assert_same_waveform(SPEECH, decode_bytes(data.replace(b"Lavf", b"L\xfc\xfff")))


@pytest.mark.parametrize("format_name", ["mp3", "flac", "ogg"])
def test_concatenated_files_are_both_decoded(format_name):
    assert len(decode_bytes(encode_speech(format_name) * 2)) == pytest.approx(
        2 * len(SPEECH), abs=to_samples(0.2)
    )


def test_audio_track_of_video_is_decoded():
    assert_same_waveform(SPEECH, decode_bytes(build_video(with_audio=True)))


@pytest.mark.parametrize(
    ("format_name", "max_seconds"),
    [
        ("wav 8", 0),
        ("wav live", 0),
        ("wav float", 0.01),
        ("wav mu-law", 0.04),
        ("mp3 stereo", 0.3),
        ("mp3 without xing", 0.7),
        ("m4a fragments", 0.15),
        ("ogg live", 0),
        ("webm live", 0),
        ("flac live", 0.75),
    ],
)
def test_live_decoding_latency_is_bounded(format_name, max_seconds):
    """Asserts that the decoder buffers at most `max_seconds` of audio while blocked on input."""

    def measure_buffered_seconds(data):
        counts, counts_before_blocking = [], []

        def generate_chunks():
            yield data
            counts_before_blocking.append(sum(counts))

        with suppress(InvalidInputError):
            counts.extend(len(audio) for audio in decode_container(generate_chunks()))
        return (sum(counts) - counts_before_blocking[0]) / SAMPLE_RATE

    data = encode_speech(format_name)
    buffered_seconds = [
        measure_buffered_seconds(data[: len(data) * percent // 100])
        for percent in (*range(1, 30), 50, 90)
    ]
    assert max(buffered_seconds) <= max_seconds


@pytest.mark.parametrize(
    "format_name", [format_name for format_name in FORMATS if format_name not in NO_LENGTH]
)
@pytest.mark.parametrize("fraction", [0.002, 0.31, 0.5, 0.93])
def test_truncated_file_is_rejected(format_name, fraction):
    data = encode_speech(format_name)
    with pytest.raises(InvalidInputError, match="truncated"):
        decode_bytes(data[: int(len(data) * fraction)])


@pytest.mark.parametrize("format_name", [n for n in FORMATS if not n.startswith(("wav", "aiff"))])
@pytest.mark.parametrize(
    "filler", [b"", bytes(3000), np.random.default_rng(1).bytes(3000)], ids=len
)
def test_corrupt_byte_range_is_rejected(format_name, filler):
    data = encode_speech(format_name)
    middle = len(data) // 2
    with pytest.raises(InvalidInputError, match=r"corrupt|truncated"):
        decode_bytes(data[:middle] + filler + data[middle + 3000 :])


def test_flac_checksum_mismatch_is_rejected():
    data = bytearray(encode_speech("flac"))
    data[len(data) // 2] ^= 1
    with pytest.raises(InvalidInputError, match="corrupt"):
        decode_bytes(bytes(data))


@pytest.mark.parametrize("format_name", FORMATS)
def test_fuzzed_header_decodes_or_raises_invalid_input(format_name):
    random = np.random.default_rng(2)
    for _ in range(25):
        data = np.frombuffer(encode_speech(format_name)[:6000], np.uint8).copy()
        data[random.integers(4, random.choice([48, 700]), 3)] = random.choice([0, 1, 128, 255], 3)
        with suppress(InvalidInputError):
            assert np.isfinite(decode_bytes(data.tobytes())).all()


@pytest.mark.parametrize(
    ("build_input", "message"),
    [
        (lambda: b"", "the audio is empty"),
        (lambda: b"Dear colleague,\n" * 100, "not WAV, FLAC, MP3, M4A, Ogg or WebM"),
        (lambda: b"%PDF-1.7" + np.random.default_rng(3).bytes(99_000), "not WAV"),
        (lambda: bytes(99_000), "not WAV"),
        (lambda: b"RIFF\0\0\1\0WEBPVP8 " + bytes(99_000), "not WAV"),
        (lambda: build_video(with_audio=False), "no audio track"),
        (lambda: build_wav(1036, 1000), "omits part of the audio"),
        (lambda: encode_audio(SPEECH, "wav", "pcm_s16le", 4000), "4000 Hz, outside 8000 to 96000"),
        (lambda: encode_audio(SPEECH, "flac", "flac", 192_000), "192000 Hz, outside"),
        (lambda: encode_audio(SPEECH * np.nan, "wav", "pcm_f32le"), "NaN"),
    ],
)
def test_invalid_input_error_names_cause(build_input, message):
    with pytest.raises(InvalidInputError, match=message):
        decode_bytes(build_input())


def test_declared_duration_over_limit_is_rejected_before_decoding():
    for data in (
        build_silent_flac(8.1, declare_length=True),
        build_wav(0, 9 * 3600 * 2 * SAMPLE_RATE),
    ):
        with pytest.raises(InvalidInputError, match="limit of 8 hours"):
            next(decode_container(iter([data])))


def test_probe_measures_file_without_declared_duration(tmp_path):
    path = tmp_path / "silence.flac"
    path.write_bytes(build_silent_flac(7.9, declare_length=False))
    assert probe_duration(path) == pytest.approx(7.9 * 3600, abs=10)
    path.write_bytes(build_silent_flac(8.1, declare_length=False))
    with pytest.raises(InvalidInputError, match="limit of 8 hours"):
        probe_duration(path)


@pytest.mark.parametrize(("limit", "value"), [("MAX_HOURS", 1 / 3600), ("MAX_BYTES", 20_000)])
@pytest.mark.parametrize("format_name", ["wav live", "flac live", "webm live"])
def test_stream_over_limit_is_rejected(monkeypatch, format_name, limit, value):
    monkeypatch.setattr(audio_format, limit, value)
    with pytest.raises(InvalidInputError, match="than the limit"):
        decode_bytes(encode_speech(format_name))


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("byte_count", [0, 10, 9000, None])
def test_source_error_propagates_unchanged(format_name, byte_count):
    def generate_chunks():
        yield encode_speech(format_name)[:byte_count]
        raise ConnectionError

    with pytest.raises(ConnectionError):
        list(decode_container(generate_chunks()))


@pytest.mark.parametrize(
    "script",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:6,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile '{}'\n",
    ],
)
def test_playlist_opens_no_file_or_url(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp3").write_bytes(encode_speech("mp3"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/other.mp3"
        for target in "other.mp3", tmp_path / "other.mp3", url:
            (playlist := tmp_path / "list.m3u8").write_text(script.format(target))
            assert probe_duration(playlist) is None
            with pytest.raises(InvalidInputError, match="not WAV"):
                decode_bytes(playlist.read_bytes())
        with pytest.raises(BlockingIOError):
            listener.accept()
