"""Measures how many live streams this machine's CPU can recognize in real time."""

import time
from concurrent.futures import ThreadPoolExecutor

from stapes.audio.sample import load_sample_speech
from stapes.core.acoustic import Clip
from stapes.core.transcript import to_samples
from stapes.models.acoustic.interface import AcousticModel

BENCHMARK_SECONDS = 5
TARGET_UTILIZATION = 0.45  # the rest is for bursts, other stages and the slower conversation model
MIN_STREAM_CAPACITY = 4


def measure_capacity(model: AcousticModel, core_count: int) -> int:
    """Benchmarks `model`, and returns how many live streams `core_count` cores sustain."""
    clip = Clip(load_sample_speech()[: to_samples(BENCHMARK_SECONDS)])
    with ThreadPoolExecutor(core_count) as executor:
        for _ in range(2):  # the first round pages in the weights
            start_time = time.process_time()
            list(executor.map(model.transcribe, [[clip]] * core_count))
    real_time_factor = (time.process_time() - start_time) / core_count / BENCHMARK_SECONDS
    return max(MIN_STREAM_CAPACITY, round(TARGET_UTILIZATION * core_count / real_time_factor))
