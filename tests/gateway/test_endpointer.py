"""Utterance boundaries. A fake VAD returns each frame's first sample as its probability."""

import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from stapes.core.audio_format import PcmFormat
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import LongPause, Utterance, UtteranceState
from stapes.core.transcript import Word, to_samples
from stapes.gateway.segmentation import stage
from stapes.gateway.segmentation.endpointer import (
    BATCH_ENDPOINTING,
    ENDPOINT_SILENCE_SAMPLES,
    LIVE_ENDPOINTING,
    LONG_PAUSE_SAMPLES,
    OVERLAP_SAMPLES,
    POST_ROLL_SAMPLES,
    PRE_ROLL_SAMPLES,
    Endpointer,
)
from stapes.models.onnx_session import open_session
from stapes.models.vad.detector import FRAME_SAMPLES, VoiceActivityDetector
from stapes.models.vad.silero import find_published_model, load_silero
from stapes.recognizer.overlap_merging import OverlapMerger
from tests.support.audio import build_speech, encode_pcm, load_recording, split_chunks

WORD_SAMPLES = 20 * FRAME_SAMPLES


def create_endpointer(config=LIVE_ENDPOINTING):
    pending = []

    def detect_speech(audio):
        pending.extend(audio.tolist())
        sample_count = len(pending) // FRAME_SAMPLES * FRAME_SAMPLES
        probabilities, pending[:sample_count] = pending[:sample_count:FRAME_SAMPLES], []
        return probabilities

    return Endpointer(detect_speech, config)


def build_speech_runs(*sample_counts):
    """Returns runs of `sample_counts` samples that alternate: silence (0), then speech (1)."""
    return np.concatenate([np.full(n, i % 2, np.float32) for i, n in enumerate(sample_counts)])


def split_utterances(audio, config=LIVE_ENDPOINTING, chunk_size=4000):
    endpointer = create_endpointer(config)
    items = [
        item for chunk in split_chunks(audio, chunk_size) for item in endpointer.add_audio(chunk)
    ]
    return [
        item for item in items + endpointer.finalize_utterances() if isinstance(item, Utterance)
    ]


@pytest.mark.parametrize(
    ("config", "gap_samples", "expected_count"),
    [
        (LIVE_ENDPOINTING, ENDPOINT_SILENCE_SAMPLES - FRAME_SAMPLES, 1),
        (LIVE_ENDPOINTING, ENDPOINT_SILENCE_SAMPLES, 2),
        (BATCH_ENDPOINTING, LONG_PAUSE_SAMPLES - FRAME_SAMPLES, 1),
        (BATCH_ENDPOINTING, LONG_PAUSE_SAMPLES, 2),
    ],
)
@pytest.mark.parametrize("chunk_size", [77, 1 << 20])
def test_utterance_ends_at_silence_threshold(config, gap_samples, expected_count, chunk_size):
    utterances = split_utterances(
        build_speech_runs(WORD_SAMPLES, WORD_SAMPLES, gap_samples, WORD_SAMPLES, WORD_SAMPLES),
        config,
        chunk_size,
    )
    assert len(utterances) == expected_count
    assert (utterances[0].start, utterances[-1].end) == (
        WORD_SAMPLES - PRE_ROLL_SAMPLES,
        3 * WORD_SAMPLES + gap_samples + POST_ROLL_SAMPLES,
    )
    assert all(first.end <= second.start for first, second in pairwise(utterances))


def test_speech_at_end_of_audio_is_kept():
    [utterance] = split_utterances(build_speech_runs(0, WORD_SAMPLES + 100))
    assert (utterance.start, utterance.end, utterance.audio.sum()) == (
        0,
        WORD_SAMPLES + 100,
        WORD_SAMPLES + 100,
    )


@pytest.mark.parametrize("config", [LIVE_ENDPOINTING, BATCH_ENDPOINTING])
@pytest.mark.parametrize(
    "excess_samples", [-FRAME_SAMPLES, -100, 0, 100, FRAME_SAMPLES, to_samples(60)]
)
def test_forced_cuts_overlap_and_cover_all_audio(config, excess_samples):
    *cuts, last = utterances = split_utterances(
        build_speech_runs(0, config.max_samples + excess_samples), config
    )
    assert (utterances[0].start, last.end) == (0, config.max_samples + excess_samples)
    assert last.state is UtteranceState.FINISHED
    assert all(cut.state is UtteranceState.CUT for cut in cuts)
    assert all(
        0 <= OVERLAP_SAMPLES - (a.end - b.start) < FRAME_SAMPLES for a, b in pairwise(utterances)
    )
    assert (
        max(len(item.audio) for item in utterances)
        <= config.max_samples + FRAME_SAMPLES + POST_ROLL_SAMPLES
    )


@pytest.mark.parametrize("config", [LIVE_ENDPOINTING, BATCH_ENDPOINTING])
def test_consecutive_forced_cuts_keep_each_word_once(config):
    starts, merger = range(0, to_samples(90), WORD_SAMPLES), OverlapMerger()
    words = [Word(str(start), start, start + WORD_SAMPLES - FRAME_SAMPLES) for start in starts]
    utterances, merged = split_utterances(build_speech_runs(0, words[-1].end), config), []
    for utterance in utterances:
        recognized = (w for w in words if utterance.start <= w.start and w.end <= utterance.end)
        merged += merger.trim_words(tuple(recognized), utterance)
    assert len(utterances) >= 4
    assert merged == words


def test_paused_interim_has_same_audio_as_final():
    endpointer = create_endpointer()
    endpointer.add_audio(build_speech_runs(WORD_SAMPLES, WORD_SAMPLES, POST_ROLL_SAMPLES))
    interim = endpointer.poll_interim()
    assert (interim.state, endpointer.poll_interim()) == (UtteranceState.PAUSED, None)
    final, pause = endpointer.add_audio(build_speech_runs(to_samples(30)))
    assert np.array_equal(final.audio, interim.audio)
    assert pause == LongPause()


@pytest.mark.parametrize("level", [0, 1], ids=["silence", "speech"])
def test_memory_is_bounded_over_ten_minutes(level):
    endpointer = Endpointer(lambda audio: audio[::FRAME_SAMPLES].tolist())
    tracemalloc.start()
    for _ in range(to_samples(600) // WORD_SAMPLES):
        endpointer.add_audio(np.full(WORD_SAMPLES, level, np.float32))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * 4 * LIVE_ENDPOINTING.max_samples


def test_vad_does_not_depend_on_chunk_size():
    audio, detector = load_recording("dose"), VoiceActivityDetector()
    probabilities = [p for chunk in split_chunks(audio, 333) for p in detector.process_audio(chunk)]
    assert probabilities == VoiceActivityDetector().process_audio(audio)
    assert np.median(probabilities) > 0.9


def test_optimized_vad_graph_matches_published_model():
    frames = sliding_window_view(load_recording("note"), 576)[::FRAME_SAMPLES].copy()
    initial_state = np.zeros((1, 1, 128), np.float32)
    inputs = {"input": frames, "h": initial_state, "c": initial_state}
    actual, expected = (
        s.run(None, inputs)[0] for s in (load_silero(), open_session(find_published_model(), 1))
    )
    assert actual.ravel() == pytest.approx(expected.ravel(), abs=1e-4)


async def test_vad_batching_neither_changes_nor_delays_finals(monkeypatch):
    chunks = split_chunks(
        encode_pcm(build_speech("dose", 0.5, "no", 2.0, "sentence", 11.0, "comma")), 3200
    )

    async def collect_finals():
        chunk_index = 0

        async def generate_chunks():
            nonlocal chunk_index
            for chunk_index, chunk in enumerate(chunks):  # noqa: B007
                yield chunk

        return [
            (
                chunk_index,
                replace(item, audio=item.audio.tobytes()) if hasattr(item, "audio") else item,
            )
            async for item in stage.segment_speech(generate_chunks(), StreamConfig(pcm=PcmFormat()))
            if getattr(item, "final", True)
        ]

    expected = await collect_finals()
    monkeypatch.setattr(stage, "VAD_BATCHING_STREAM_COUNT", 0)
    assert await collect_finals() == expected
    assert len(expected) > 8
