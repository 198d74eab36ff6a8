import numpy as np
import pytest

from stapes.audio.pcm import PcmDecoder
from stapes.core.audio_format import Encoding, PcmFormat
from stapes.core.transcript import to_samples
from stapes.errors import InvalidInputError
from tests.support.audio import encode_pcm, load_recording, split_chunks

SPEECH = load_recording("dose")
NOISE = np.random.default_rng(0).normal(0, 0.001, len(SPEECH)).astype(np.float32)


def decode_pcm(pcm_format, data, chunk_size=4096, separate_channel_count=0):
    decoder = PcmDecoder(pcm_format, separate_channel_count)
    tracks = map(decoder.decode_chunk, split_chunks(data, chunk_size))
    return np.hstack([*tracks, decoder.finish_decoding()])


def test_both_encodings_decode_losslessly():
    assert np.array_equal(decode_pcm(PcmFormat(), encode_pcm(SPEECH))[0], SPEECH)
    assert np.array_equal(decode_pcm(PcmFormat(Encoding.F32LE), SPEECH.tobytes())[0], SPEECH)


@pytest.mark.parametrize(
    ("sample_rate", "channel_count"), [(8000, 1), (44100, 2), (96000, 3), (16000, 16)]
)
def test_decoding_is_independent_of_chunk_size(sample_rate, channel_count):
    pcm_format = PcmFormat(Encoding.S16LE, sample_rate, channel_count)
    data = encode_pcm(SPEECH[:14_400])
    expected = decode_pcm(pcm_format, data, len(data))
    assert expected.shape[1] == pytest.approx(
        to_samples(14_400 / channel_count / sample_rate), abs=1
    )
    assert np.array_equal(decode_pcm(pcm_format, data, 1), expected)


@pytest.mark.parametrize(
    "channels",
    [
        pytest.param([SPEECH, SPEECH], id="identical"),
        pytest.param([SPEECH, -SPEECH], id="opposite phase"),
        pytest.param([SPEECH + NOISE, NOISE[::-1] - SPEECH], id="opposite phase, with noise"),
        pytest.param([NOISE, SPEECH], id="one of two"),
        pytest.param([*[0 * SPEECH] * 3, SPEECH, *[0 * SPEECH] * 12], id="fourth of sixteen"),
    ],
)
def test_downmix_preserves_speech(channels):
    [mixed] = decode_pcm(PcmFormat(channels=len(channels)), encode_pcm(np.array(channels).T))
    assert np.linalg.norm(mixed - SPEECH) < 0.15 * np.linalg.norm(SPEECH)


def test_downmix_preserves_quiet_second_speaker():
    channels = np.array([np.r_[SPEECH, 0 * SPEECH], np.r_[0 * SPEECH, SPEECH / 4]])
    [mixed] = decode_pcm(PcmFormat(channels=2), encode_pcm(channels.T))
    assert mixed[len(SPEECH) :] @ SPEECH > 0.75 * (SPEECH / 4) @ SPEECH


def test_separate_channels_are_not_mixed():
    channels = np.array([SPEECH, SPEECH[::-1]])
    assert np.array_equal(
        decode_pcm(PcmFormat(channels=2), encode_pcm(channels.T), separate_channel_count=2),
        channels,
    )


@pytest.mark.parametrize(
    ("pcm_format", "data", "message"),
    [
        (PcmFormat(), bytes(3), "ends inside a sample"),
        (PcmFormat(channels=2), bytes(6), "ends inside a sample"),
        (PcmFormat(Encoding.F32LE), encode_pcm(SPEECH[:16_000]), "NaN or out of range"),
    ],
    ids=["half a sample", "half a frame", "integers sent as floats"],
)
def test_invalid_samples_are_rejected(pcm_format, data, message):
    with pytest.raises(InvalidInputError, match=message):
        decode_pcm(pcm_format, data)
