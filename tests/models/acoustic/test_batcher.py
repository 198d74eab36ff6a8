import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stapes.core.transcript import to_samples
from stapes.models.acoustic.gpu.batcher import MAX_BATCH_SAMPLES, Batcher
from tests.support.polling import wait_until


class FakeNetwork:
    """A stub that waits for `release_event`, then returns each clip's sum and length. Raises
    MemoryError if any sample is negative."""

    def __init__(self):
        self.shapes, self.release_event = [], threading.Event()

    def __call__(self, audio, lengths):
        self.shapes.append(tuple(audio.shape))
        self.release_event.wait()
        if (audio < 0).any():
            raise MemoryError
        return list(np.column_stack([audio.sum(1), lengths]))


def run_queued_clips(clips):
    """Queues `clips` behind a blocked batch. Returns the batch shapes and a future per clip."""
    network = FakeNetwork()
    batcher = Batcher(network, "cpu")
    with ThreadPoolExecutor(len(clips) + 1) as pool:
        pool.submit(batcher, make_constant_audio(0.1))
        assert wait_until(lambda: network.shapes, 60)
        futures = [pool.submit(batcher, clip) for clip in clips]
        wait_until(lambda: batcher._jobs.qsize() == len(clips), 60)
        network.release_event.set()
    return network.shapes[1:], futures


def make_constant_audio(seconds):
    return np.ones(to_samples(seconds), np.float32)


def test_clips_are_bucketed_by_length_shortest_first():
    clips = [make_constant_audio(seconds) for seconds in (7, 0.5, 6.5, 1, 8)]
    shapes, futures = run_queued_clips(clips)
    assert shapes == [(2, to_samples(1)), (3, to_samples(8))]
    assert [future.result().tolist() for future in futures] == [[len(c)] * 2 for c in clips]


def test_batch_is_limited_to_max_samples():
    shapes, _ = run_queued_clips([make_constant_audio(30)] * 9)
    assert [clips * length for clips, length in shapes] == [MAX_BATCH_SAMPLES, to_samples(32)]


def test_failing_clip_does_not_fail_its_batch():
    _, (first, failing, last) = run_queued_clips(
        [make_constant_audio(1), -make_constant_audio(1), make_constant_audio(0.5)]
    )
    assert (first.result()[0], last.result()[0]) == (to_samples(1), to_samples(0.5))
    assert isinstance(failing.exception(), MemoryError)


def test_clip_longer_than_largest_bucket_is_rejected():
    with pytest.raises(ValueError, match="at most"):
        Batcher(FakeNetwork(), "cpu")(make_constant_audio(33))
