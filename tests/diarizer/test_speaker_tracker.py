import re
import time
from dataclasses import replace

import numpy as np
import pytest

from stapes.core.acoustic import Clip
from stapes.core.stream_items import FinalDiarization
from stapes.core.transcript import to_samples
from stapes.diarizer.embeddings import PHRASE_DTYPE, SpeakerEmbeddings
from stapes.diarizer.phrase_embedding import embed_utterance
from stapes.diarizer.speaker_tracker import SpeakerTracker
from stapes.errors import InvalidInputError
from stapes.models.speaker.features import EMBEDDING_SIZE
from tests.support.audio import load_recording


def run_diarization(embeddings, speaker_count=None):
    """Returns the live and the final speaker label of each word."""
    tracker = SpeakerTracker(speaker_count)
    live = [speaker for item in embeddings for speaker in tracker.assign_speakers(item)]
    diarization = tracker.finalize_speakers()
    phrases = [phrase for item in embeddings for phrase in item.phrases]
    return live, [
        diarization.get_speaker(p["start"], p["end"]) for p in phrases for _ in range(p["words"])
    ]


def make_embeddings(speaker_ids, similarity=0.0):
    """Returns synthetic embeddings of one three-word phrase for each of `speaker_ids`."""
    rng = np.random.default_rng(0)
    centroids = (rng.random((20, EMBEDDING_SIZE)) < 0.4) * (1 - similarity)
    centroids += (rng.random(EMBEDDING_SIZE) < 0.4) * similarity
    phrases = np.zeros(len(speaker_ids), PHRASE_DTYPE)
    phrases["start"] = to_samples(2) * np.arange(len(speaker_ids))
    phrases["end"] = phrases["start"] + to_samples(1.5)
    phrases["words"], phrases["ending"] = 3, 2
    noise = rng.normal(0, 0.4, (len(speaker_ids), EMBEDDING_SIZE))
    phrases["embedding"] = 100 * (centroids[speaker_ids] + noise).clip(0, 2.5)
    return [SpeakerEmbeddings(phrase) for phrase in phrases[:, None]]


@pytest.mark.parametrize("speaker_count", [None, 2])
def test_all_words_are_assigned_expected_speaker(embeddings, expected_speakers, speaker_count):
    assert run_diarization(embeddings, speaker_count) == (expected_speakers, expected_speakers)


def test_speaker_change_is_detected_within_utterance(utterances, embeddings):
    tracker = SpeakerTracker()
    labeled = [
        list(zip([word.text for word in words], tracker.assign_speakers(item), strict=True))
        for (_, _, words), item in zip(utterances, embeddings, strict=True)
    ]
    [utterance] = [words for words in labeled if ("fever?", 1) in words]
    assert utterance[utterance.index(("fever?", 1)) + 1][1] == 2


def test_speakers_are_detected_without_punctuation(speaker_encoder, utterances, expected_speakers):
    unpunctuated = [
        embed_utterance(
            speaker_encoder,
            audio,
            start,
            [replace(w, text=re.sub(r"\W", "", w.text)) for w in words],
        )
        for audio, start, words in utterances
    ]
    for speakers in run_diarization(unpunctuated):
        assert set(speakers) == {1, 2}
        assert np.mean(np.equal(speakers, expected_speakers)) >= 0.95


def test_serialized_embeddings_reproduce_labels(embeddings):
    restored = [SpeakerEmbeddings.from_bytes(item.to_bytes()) for item in embeddings]
    assert run_diarization(restored) == run_diarization(embeddings)


def test_long_monologue_has_one_speaker(model, speaker_encoder):
    audio = load_recording("note")
    [output] = model.transcribe([Clip(audio)])
    phrases = embed_utterance(speaker_encoder, audio, 0, output.words).phrases
    repeats = [phrases.copy() for _ in range(to_samples(20 * 60) // len(audio) + 1)]
    for index, repeat in enumerate(repeats):
        repeat["start"] += index * len(audio)
        repeat["end"] += index * len(audio)
    live, final = run_diarization([SpeakerEmbeddings(repeat) for repeat in repeats])
    assert set(live) == set(final) == {1}


def test_repeated_phrase_does_not_create_speaker():
    embeddings = make_embeddings([1, 0, 0] * 100, similarity=0.65)
    for item in embeddings[::3]:
        item.phrases["embedding"] = embeddings[0].phrases["embedding"]
    assert set(run_diarization(embeddings)[1]) == {1}


def test_rare_outliers_do_not_create_speaker():
    speaker_ids = ([0] * 59 + [1]) * 20
    assert set(run_diarization(make_embeddings(speaker_ids, similarity=0.5))[1]) == {1}
    assert set(run_diarization(make_embeddings([0, 1] * 40, similarity=0.5))[1]) == {1, 2}


def test_new_speaker_mid_conversation_is_assigned_new_label():
    speaker_ids = [0, 1] * 300 + [2, 0, 1] * 30
    live, final = run_diarization(make_embeddings(speaker_ids))
    assert final == list(np.repeat(speaker_ids, 3) + 1)
    assert live[-60:] == final[-60:]


def test_finalization_corrects_early_labels_of_similar_speakers():
    speaker_ids = [0, 1] * 40
    live, final = run_diarization(make_embeddings(speaker_ids, similarity=0.55))
    assert final == list(np.repeat(speaker_ids, 3) + 1)
    assert live != final
    assert live[-90:] == final[-90:]


@pytest.mark.parametrize(("actual_count", "max_count"), [(2, 1), (3, 2), (1, 2), (20, 16)])
def test_speaker_count_caps_labels_without_splitting_speakers(actual_count, max_count):
    live, final = run_diarization(make_embeddings(list(range(actual_count)) * 8), max_count)
    assert max(live) <= max_count
    assert set(final) == set(range(1, min(actual_count, max_count) + 1))


@pytest.mark.parametrize("speaker_count", [0, 17])
def test_out_of_range_speaker_count_is_rejected(speaker_count):
    with pytest.raises(InvalidInputError, match="from 1 to 16"):
        SpeakerTracker(speaker_count)


def test_tracker_accepts_empty_conversation():
    tracker = SpeakerTracker(2)
    assert tracker.assign_speakers(SpeakerEmbeddings(np.zeros(0, PHRASE_DTYPE))) == []
    assert tracker.finalize_speakers().get_speaker(0, 100) == 1


def test_assignment_time_is_independent_of_history_length():
    tracker, seconds = SpeakerTracker(), []
    for item in make_embeddings([0, 1] * 600):
        start_time = time.thread_time()
        tracker.assign_speakers(item)
        seconds.append(time.thread_time() - start_time)
    assert np.median(seconds[-200:]) < 2 * np.median(seconds[50:250])


@pytest.mark.parametrize(
    ("start", "end", "speaker"),
    [(0, 5, 1), (12, 12, 1), (18, 26, 2), (10, 34, 2), (45, 46, 2), (55, 56, 3), (90, 99, 3)],
)
def test_span_gets_majority_or_nearest_speaker(start, end, speaker):
    starts, ends, speakers = np.array([[10, 20, 28, 60], [20, 28, 40, 70], [1, 2, 2, 3]])
    assert FinalDiarization(starts, ends, speakers).get_speaker(start, end) == speaker
