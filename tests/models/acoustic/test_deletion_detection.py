import numpy as np
import pytest
from faster_whisper.vad import get_vad_model

from stapes.core.acoustic import Clip
from stapes.models.acoustic.deletion_detection import SPEECH_THRESHOLD, compute_speech_mask
from stapes.models.vad.detector import FRAME_SAMPLES
from tests.support.audio import build_speech


@pytest.mark.parametrize("parts", [(0,), ("sentence",), ("dose", 5, "no", 3, "glp")])
def test_speech_mask_matches_faster_whisper(parts):
    audio = build_speech(*parts)
    padded = np.pad(audio, (0, FRAME_SAMPLES - len(audio) % FRAME_SAMPLES))
    probabilities = np.repeat(get_vad_model()(padded), FRAME_SAMPLES)[: len(audio)]
    is_unambiguous = np.abs(probabilities - SPEECH_THRESHOLD) > 1e-4
    is_equal = compute_speech_mask(Clip(audio)) == (probabilities >= SPEECH_THRESHOLD)
    assert is_equal[is_unambiguous].all()
