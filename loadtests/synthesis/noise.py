"""Synthesizes a text, mixes in background speech and noise, and caches its transcript."""

import random
import re
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from google.protobuf.json_format import MessageToJson, Parse

from loadtests.harness.server import RAW_AUDIO, encode_pcm, load_audio
from loadtests.synthesis.synthesize import TTS_VOICES, synthesize_speech
from stapes.cli.options import create_embedded_client
from stapes.core.acoustic import Samples
from stapes.core.transcript import SAMPLE_RATE
from stapes.evaluation.noise import mix_noise, normalize_loudness
from stapes.v1.config_pb2 import ConversationConfig, CorrectionConfig
from stapes.v1.transcript_pb2 import Transcript

NOISE_FILES = ("babble_coffee-shop.opus", "street_city.opus", "keyboard_typing_typing.opus")
BACKGROUND_SENTENCES = [
    "We should leave before six if we want to find a place to park",
    "My brother has painted the whole kitchen a bright shade of yellow",
    "The train was late again so I walked home along the river",
    "Could you remind me to buy some bread and coffee on the way back",
    "They say that it will rain all weekend which is a pity for the match",
    "I finally finished that novel and the ending was a real surprise",
    "The meeting has been moved to the large room on the second floor",
    "Our neighbours are building a shed at the bottom of their garden",
]
MIN_SNR_DB, MAX_SNR_DB = -1, 12  # relative to the background speech and noise combined


class TranscriptCache:
    def __init__(self, cache_directory: Path, noise_directory: Path) -> None:
        self._directory, self._noise_directory = cache_directory, noise_directory
        cache_directory.mkdir(parents=True, exist_ok=True)

    def get_or_create_transcript(
        self, clip_name: str, text: str, snr_fraction: float, is_noisy: bool, is_corrected: bool
    ) -> Transcript:
        """Returns the transcript of synthesized speech of `text`, cached under `clip_name`.

        If `is_noisy`, `snr_fraction` from 0 to 1 selects an SNR from `MIN_SNR_DB` to `MAX_SNR_DB`.
        """
        cache_file = (
            self._directory
            / f"{clip_name}-{'noisy' if is_noisy else 'quiet'}-{is_corrected:d}.json"
        )
        if not cache_file.exists():
            rng = random.Random(clip_name)
            voice, *background_voices = rng.sample(TTS_VOICES["en"], rng.choice([3, 4]))
            audio = self._load_or_synthesize_speech(
                clip_name, voice, _detokenize_text(text).splitlines()
            )
            if is_noisy:
                tracks = [
                    self._load_or_synthesize_speech(
                        speaker, speaker, random.Random(speaker).sample(BACKGROUND_SENTENCES, 8)
                    )
                    for speaker in background_voices
                ]
                tracks.append(load_audio(self._noise_directory / rng.choice(NOISE_FILES)))
                background = sum(
                    np.resize(normalize_loudness(track), len(audio)) for track in tracks
                )
                snr = MIN_SNR_DB + snr_fraction * (MAX_SNR_DB - MIN_SNR_DB)
                audio = mix_noise(audio, background, snr)
            config = ConversationConfig(
                raw_audio=RAW_AUDIO, correction=CorrectionConfig(vocabulary=is_corrected)
            )
            transcript = _get_embedded_client().transcribe(
                config, [encode_pcm(audio)], lambda _: None
            )
            cache_file.write_text(MessageToJson(transcript), encoding="utf-8")
        return Parse(cache_file.read_text(encoding="utf-8"), Transcript())

    def _load_or_synthesize_speech(self, clip_name: str, voice: str, lines: list[str]) -> Samples:
        file = self._directory / f"{clip_name}.flac"
        if not file.exists():
            soundfile.write(file, synthesize_speech(voice, lines, 0.5), SAMPLE_RATE)
        return load_audio(file)


@cache
def _get_embedded_client():
    return create_embedded_client(None)


def _detokenize_text(text: str) -> str:
    """Returns `text` without the spaces that tokenization inserted around punctuation."""
    text = re.sub(r" ([-'/]) |(?<=\d) (\.) (?=\d)", lambda match: match[1] or match[2], text)
    return re.sub(r" (?=[,.;:?!%)])|(?<=\() ", "", text)
