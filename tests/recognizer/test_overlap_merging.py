import numpy as np
import pytest

from stapes.core.stream_items import Utterance, UtteranceState
from stapes.core.transcript import Word, to_samples
from stapes.gateway.segmentation.endpointer import OVERLAP_SAMPLES
from stapes.recognizer.overlap_merging import OverlapMerger

CUT, END, JITTER = to_samples(20), to_samples(30), to_samples(0.08)


def build_utterance(start, end, state):
    return Utterance(
        np.zeros(0), start, end, state, OVERLAP_SAMPLES * (state is UtteranceState.CUT)
    )


@pytest.mark.parametrize("max_gap_seconds", [0, 0.3, 5])
def test_each_word_is_kept_once_despite_timing_jitter(max_gap_seconds):
    random = np.random.default_rng(0)
    for _ in range(100):
        spoken, start = [], 0
        while (end := start + to_samples(random.uniform(0.2, 1.2))) < END:
            spoken.append(Word(str(len(spoken)), start, end))
            start = end + to_samples(random.uniform(0, max_gap_seconds))
        merger, merged = OverlapMerger(), []
        for utterance in (
            build_utterance(0, CUT, UtteranceState.CUT),
            build_utterance(CUT - OVERLAP_SAMPLES, END, UtteranceState.FINISHED),
        ):
            recognized = tuple(
                Word(w.text, *(np.array([w.start, w.end]) + random.integers(JITTER) * bool(merged)))
                for w in spoken
                if w.end > utterance.start and w.start < utterance.end
            )
            merged += merger.trim_words(recognized, utterance)
        assert [word.text for word in merged] == [word.text for word in spoken]


def test_word_end_is_clamped_to_utterance_end():
    [word] = OverlapMerger().trim_words(
        (Word("no", 900, 1300),), build_utterance(0, 1000, UtteranceState.FINISHED)
    )
    assert (word.start, word.end) == (900, 1000)
