"""Loads, joins and encodes the test recordings."""

import io
import tempfile
from functools import cache
from pathlib import Path

import av
import numpy as np

from stapes.audio.container import decode_container
from stapes.client import DictationConfig, RawAudio
from stapes.core.transcript import SAMPLE_RATE, to_samples

AUDIO_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "audio"


@cache
def load_recording(recording_name):
    data = (AUDIO_DIRECTORY / f"{recording_name}.flac").read_bytes()
    return np.concatenate(list(decode_container(iter([data]))))


def build_speech(*parts):
    """Returns the concatenated audio of `parts`, each a recording name or seconds of silence."""
    return np.concatenate(
        [
            load_recording(part) if isinstance(part, str) else np.zeros(to_samples(part), "f4")
            for part in parts
        ]
    )


def encode_pcm(audio):
    return np.rint(audio * 32768).clip(-32768, 32767).astype("<i2").tobytes()


def build_raw_config(**fields):
    return DictationConfig(raw_audio=RawAudio(sample_rate=SAMPLE_RATE), **fields)


def split_chunks(data, chunk_bytes):
    return [data[start : start + chunk_bytes] for start in range(0, len(data), chunk_bytes)]


class UnseekableOutput(io.RawIOBase):
    """An in-memory file without `seek`, which forces muxers into streaming mode."""

    def __init__(self):
        self.data = bytearray()

    def write(self, data):
        self.data += data
        return len(data)

    def writable(self):
        return True

    def getvalue(self):
        return bytes(self.data)


def encode_audio(
    audio, container, codec, rate=SAMPLE_RATE, layout="mono", live=False, options=None
):
    """Returns the bytes of a `container` file that holds `audio` encoded with `codec`.

    `audio` is mono, or has one row per channel of `layout`.
    """
    rows = np.atleast_2d(audio)
    with tempfile.TemporaryDirectory() as directory:
        path, pipe = Path(directory, "audio"), UnseekableOutput()
        file = pipe if live else str(path)
        with av.open(file, "w", container, container_options=options or {}) as output:
            stream = output.add_stream(codec, rate, layout=layout)
            for start in range(0, rows.shape[1], SAMPLE_RATE):
                interleaved = rows[:, start : start + SAMPLE_RATE].T.reshape(1, -1).copy()
                frame = av.AudioFrame.from_ndarray(
                    interleaved, format="flt", layout=layout if len(rows) > 1 else "mono"
                )
                frame.sample_rate = SAMPLE_RATE
                output.mux(stream.encode(frame))
            output.mux(stream.encode(None))
        return pipe.getvalue() if live else path.read_bytes()


def build_silent_flac(hours, declare_length):
    """Returns `hours` of silence as FLAC. The header has the sample count if `declare_length`."""
    file = io.BytesIO()
    with av.open(file, "w", "flac") as output:
        stream = output.add_stream("flac", 8000, {"frame_size": "65535"}, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 65535), np.int16), "s16", "mono")
        frame.sample_rate = 8000
        output.mux([*stream.encode(frame), *stream.encode(None)])
    encoded = file.getvalue()
    header, body = encoded.split(b"\xff\xf8")[0], encoded[encoded.rindex(b"\xff\xf8") :]
    frame_count = int(hours * 3600 * 8000 / 65535)
    return (
        header[:22]
        + (frame_count * 65535 * declare_length).to_bytes(4)
        + header[26:]
        + body * frame_count
    )


async def iterate_async(items):
    for item in items:
        yield item


def to_seconds(duration):
    return duration.ToNanoseconds() / 1e9
