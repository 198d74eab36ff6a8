"""Synthesizes speech with Piper, for terms that are rare in a site's recordings."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import cycle
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from piper_tts import PiperConfig, PiperVoice

from stapes.audio.resampler import Resampler
from stapes.core.acoustic import Samples
from stapes.core.keyterms import Keyterm
from stapes.core.transcript import to_samples
from stapes.errors import ModelError
from stapes.language import Language
from stapes.language.spoken_form import verbalize_term
from stapes.models.onnx_session import open_session
from stapes.training.recordings import AlignedClip

VOICE_REPOSITORY = "rhasspy/piper-voices"
GAIN = 0.7  # Piper peaks at full scale, and resampling overshoots
# Each fits a drug, a finding or a procedure. The count is prime, so each pairs with every voice.
CARRIER_PHRASES = (
    "we discussed {} today",
    "{} was noted period",
    "her chart mentions {} comma as before",
    "he asked about {}",
    "regarding {} colon no change",
    "the letter lists {} and nothing else",
    "consider {} period",
)


@cache
def load_voice(voice: str) -> PiperVoice:
    """Returns the Piper model for `voice`, a hub name or an .onnx path, or raises ModelError."""
    try:
        files = [f"{voice}{suffix}" for suffix in ("", ".json")]
        if not voice.endswith(".onnx"):
            model = f"{voice[:2]}/{voice.replace('-', '/')}/{voice}.onnx"
            files = [hf_hub_download(VOICE_REPOSITORY, file) for file in (model, f"{model}.json")]
        config = PiperConfig.from_dict(json.loads(Path(files[1]).read_bytes()))
        return PiperVoice(open_session(Path(files[0]), thread_count=1), config)
    except Exception as error:  # the hub client and the runtime raise many unrelated types
        raise ModelError(f"cannot load the Piper voice {voice} ({type(error).__name__})") from error


def synthesize_speech(voice: str, text: str) -> Samples:
    resampler, silence = Resampler(), np.zeros(to_samples(0.2), np.float32)
    parts = [
        resampler.resample_audio(sentence.audio_float_array[None] * GAIN, sentence.sample_rate)[0]
        for sentence in load_voice(voice).synthesize(f"{text}.")
    ]
    return np.concatenate([silence, *parts, resampler.drain_filters()[0], silence])


def synthesize_term_clips(
    term: Keyterm, voices: Sequence[str], repeat_count: int, language: Language, carrier_index: int
) -> Iterator[AlignedClip]:
    """Yields `repeat_count` clips of `term` for each of `voices`, using `term.spoken_forms`."""
    for spoken_text in verbalize_term(term.text, language)[:1]:
        pronunciations = cycle(term.spoken_forms or [spoken_text])
        for index, voice in enumerate([*voices] * repeat_count, start=carrier_index):
            carrier = CARRIER_PHRASES[index % len(CARRIER_PHRASES)]
            audio = synthesize_speech(voice, carrier.format(next(pronunciations)))
            yield AlignedClip(audio, carrier.format(term.text), carrier.format(spoken_text), 0)
