"""Tests that every backend satisfies the `AcousticModel` contract."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from stapes.core.acoustic import Clip, ScoringRequest
from stapes.core.transcript import normalize_word, normalize_words, to_samples
from tests.support.audio import build_speech, load_recording

START_SAMPLE = to_samples(100)
SENTENCE = "the patient denies chest pain or shortness of breath"


@pytest.fixture(scope="module")
def backends(model, tdt, wav2vec2, whisper):
    return {"parakeet-ctc": model, "parakeet-tdt": tdt, "wav2vec2": wav2vec2, "whisper": whisper}


@pytest.fixture(scope="module", params=["parakeet-ctc", "parakeet-tdt", "wav2vec2", "whisper"])
def backend(request, backends):
    return backends[request.param]


@pytest.fixture(scope="module")
def acoustic_output(backend):
    return backend.transcribe([Clip(build_speech(0.3, "sentence", 0.2), START_SAMPLE)])[0]


def make_scoring_request(acoustic_output, first_index, last_index, *texts):
    return ScoringRequest(
        acoustic_output.words[first_index].start, acoustic_output.words[last_index].end, texts
    )


def test_transcribe_returns_spoken_words(acoustic_output):
    assert normalize_words(acoustic_output.words) == SENTENCE
    assert all(0 < word.confidence <= 1 for word in acoustic_output.words)


def test_word_times_are_ordered_and_accurate(acoustic_output):
    words = acoustic_output.words
    assert all(word.start < word.end for word in words)
    assert all(left.end <= right.start for left, right in pairwise(words))
    assert START_SAMPLE <= words[0].start < START_SAMPLE + to_samples(0.7)
    assert START_SAMPLE + to_samples(2.9) < words[-1].end <= START_SAMPLE + to_samples(3.6)
    [pain] = [word for word in words if normalize_word(word) == "pain"]
    assert pain.start - START_SAMPLE == pytest.approx(to_samples(1.85), abs=to_samples(0.3))


def test_batched_and_concurrent_outputs_are_identical(backend, uncached_encoder):
    clips = [
        Clip(build_speech(0.1, "at_present", 0.1)),
        Clip(build_speech(0.3, "sentence", 0.2), START_SAMPLE),
    ]
    batched = backend.transcribe(clips)
    with ThreadPoolExecutor(2) as pool:
        individual = [result for [result] in pool.map(lambda c: backend.transcribe([c]), clips)]
    for actual, expected in zip(batched, individual, strict=True):
        assert actual.words == expected.words
        assert np.array_equal(actual.frames, expected.frames)
    assert Levenshtein.distance(normalize_words(batched[0].words), "at present") <= 1
    assert normalize_words(batched[1].words) == SENTENCE


@pytest.mark.parametrize(
    ("first_index", "last_index", "spoken_text", "incorrect_texts"),
    [
        (0, 1, "the patient", ("a parent", "patient", "")),
        (2, 2, "denies", ("describes", "denied", "never denies", "")),
        (3, 4, "chest pain", ("back pain", "chest", "pain chest")),
        (8, 8, "breath", ("bread", "breath today", "")),
    ],
)
def test_spoken_text_gets_highest_score(
    backend, acoustic_output, first_index, last_index, spoken_text, incorrect_texts
):
    [[spoken_score, *other_scores]] = backend.score(
        acoustic_output,
        [
            make_scoring_request(
                acoustic_output, first_index, last_index, spoken_text, *incorrect_texts
            )
        ],
    )
    assert math.isfinite(spoken_score)
    assert spoken_score > max(other_scores)


def test_score_depends_on_audio_not_on_hypothesis(backend, acoustic_output):
    words = list(acoustic_output.words)
    words[3] = replace(words[3], text="back")
    misrecognized = replace(acoustic_output, words=tuple(words))
    [[spoken_score, hypothesis_score]] = backend.score(
        misrecognized, [make_scoring_request(misrecognized, 3, 3, "chest", "back")]
    )
    assert spoken_score > hypothesis_score + 3


def test_score_depends_only_on_acoustic_output(backend, acoustic_output):
    requests = [
        make_scoring_request(acoustic_output, 3, 3, "chest", "just"),
        make_scoring_request(acoustic_output, 4, 4, "pain", "pin"),
    ]
    batched = backend.score(acoustic_output, requests)
    backend.transcribe([Clip(load_recording("no"))])
    restored = pickle.loads(pickle.dumps(acoustic_output))
    assert [backend.score(restored, [request])[0] for request in requests] == batched


@pytest.mark.parametrize("seconds", [0, 0.005, 0.1])
def test_very_short_clip_yields_no_words(backend, seconds):
    assert backend.transcribe([Clip(build_speech(seconds))])[0].words == ()
