"""Collects clips from many threads into padded batches, bucketed by length."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from itertools import zip_longest
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np
import torch

from stapes.core.acoustic import Samples, Weights
from stapes.core.transcript import to_samples
from stapes.models.acoustic.interface import Frames

# Bucketing makes a clip's padding independent of other clips, and limits the number of shapes.
BUCKET_SAMPLES = tuple(map(to_samples, (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)))
MAX_BATCH_SAMPLES = to_samples(256)  # including padding
BATCH_DELAY_SECONDS = 0.002  # lets the other threads of a Triton batch enqueue their clips

# Maps zero-padded [clips, samples] and the clip lengths to one output per clip. If any clip has an
# adaptation, a third argument holds the weights of all clips, with zeros for those that have none.
BatchNetwork = Callable[..., Sequence[Frames]]


class _Job(NamedTuple):
    clip: Samples
    weights: Weights | None
    result: Future[Frames]


class Batcher:
    def __init__(
        self, network: BatchNetwork, device: str, buckets: Sequence[int] = BUCKET_SAMPLES
    ) -> None:
        self._network = network
        self._device = device
        self._buckets = buckets
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        threading.Thread(target=self._run_loop, name="batcher", daemon=True).start()

    def __call__(self, audio: Samples, weights: Weights | None = None) -> Frames:
        return self.run_batch([audio], [weights])[0]

    def run_batch(
        self, clips: Sequence[Samples], weights: Sequence[Weights | None] = ()
    ) -> list[Frames]:
        if any(len(clip) > self._buckets[-1] for clip in clips):
            raise ValueError(f"a clip must have at most {self._buckets[-1]} samples")
        jobs = [_Job(*inputs, Future()) for inputs in zip_longest(clips, weights)]
        for job in jobs:
            self._jobs.put(job)
        return [job.result.result() for job in jobs]

    def _run_loop(self) -> None:
        while True:
            jobs = [self._jobs.get()]
            time.sleep(BATCH_DELAY_SECONDS)
            jobs += [self._jobs.get() for _ in range(self._jobs.qsize())]
            for length, batch in self._split_batches(jobs):
                self._complete_jobs(length, batch)

    def _split_batches(self, jobs: list[_Job]) -> Iterator[tuple[int, list[_Job]]]:
        """Yields (padded length, batch) pairs that cover `jobs`, by ascending padded length."""
        buckets = defaultdict(list)
        for job in jobs:
            buckets[next(size for size in self._buckets if size >= len(job.clip))].append(job)
        for length, bucket in sorted(buckets.items()):
            size = MAX_BATCH_SAMPLES // length
            yield from ((length, bucket[i : i + size]) for i in range(0, len(bucket), size))

    def _complete_jobs(self, pad_length: int, batch: list[_Job]) -> None:
        """Runs `batch` and resolves its futures. On failure, retries each job separately."""
        try:
            outputs = self._run_network(pad_length, batch)
        except Exception as error:
            if len(batch) == 1:
                batch[0].result.set_exception(error)
                return
        else:
            for job, output in zip(batch, outputs, strict=True):
                job.result.set_result(output)
            return
        for job in batch:  # outside `except`, whose traceback retains the batch's tensors
            self._complete_jobs(pad_length, [job])

    @torch.inference_mode()
    def _run_network(self, pad_length: int, batch: list[_Job]) -> Sequence[Frames]:
        clips = [job.clip for job in batch]
        padded = np.stack([np.pad(clip, (0, pad_length - len(clip))) for clip in clips], dtype="f4")
        lengths = torch.tensor([len(clip) for clip in clips], device=self._device)
        inputs = [torch.from_numpy(padded).to(self._device), lengths]
        if shapes := [job.weights.shape for job in batch if job.weights is not None]:
            weights = [np.zeros(shapes[0]) if job.weights is None else job.weights for job in batch]
            inputs.append(torch.from_numpy(np.stack(weights, dtype="f4")).to(self._device))
        return self._network(*inputs)
