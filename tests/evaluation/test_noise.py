import numpy as np
import pytest

from stapes.errors import InvalidInputError
from stapes.evaluation.noise import mix_noise, normalize_loudness
from tests.support.audio import build_speech

TONE = np.sin(2 * np.pi * 997 * np.arange(32_000, dtype=np.float32) / 16_000)


def compute_power_db(audio):
    return 10 * np.log10(np.mean(audio**2))


@pytest.mark.parametrize("gain", [1, 1e-5])
def test_reference_tone_is_normalized_to_target_loudness(gain):
    # BS.1770 defines a full-scale 997 Hz tone as -3.01 LUFS, which equals its power in dB.
    assert compute_power_db(normalize_loudness(gain * TONE)) == pytest.approx(-23, abs=0.1)


@pytest.mark.parametrize("snr", [30, 5, -5])
@pytest.mark.parametrize("noise", [None, np.r_[TONE[:9000], np.zeros(9000, np.float32)]])
def test_mix_has_requested_snr_at_any_input_level(snr, noise):
    clean, mix = (
        normalize_loudness(build_speech("dose")),
        mix_noise(build_speech("dose") / 50, noise, snr),
    )
    assert compute_power_db(clean) - compute_power_db(mix - clean) == pytest.approx(snr, abs=0.01)


def test_mix_does_not_clip_and_is_deterministic_per_seed():
    mix = mix_noise(build_speech("dose"), None, -30, seed=1)
    assert np.abs(mix).max() == pytest.approx(0.99)
    assert np.array_equal(mix, mix_noise(build_speech("dose"), None, -30, seed=1))
    assert not np.array_equal(mix, mix_noise(build_speech("dose"), None, -30, seed=2))


def test_short_or_silent_speech_is_accepted_and_silent_noise_rejected():
    assert np.isfinite(mix_noise(build_speech("no")[3000:5000], None, 0)).all()
    assert not mix_noise(build_speech(1), None, 0).any()
    with pytest.raises(InvalidInputError, match="silent"):
        mix_noise(build_speech("no"), build_speech(1), 0)
