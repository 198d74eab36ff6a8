"""Runs all callers concurrently and builds their report."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from loadtests.load import callers
from loadtests.load.report import build_report
from loadtests.load.speech import build_call_audio
from loadtests.load.usage import UsageMonitor
from stapes.audio.manifest import Clip

RAMP_SECONDS = 5  # stream starts are spread over this time, so that their frames are out of phase


@dataclass(frozen=True)
class LoadConfig:
    address: str
    clips: Sequence[Clip]
    metrics_urls: Sequence[str] = ()
    job_count: int = 0
    gap_seconds: float = 1
    conversation: bool = False


def run_load(config: LoadConfig, stream_count: int, duration_seconds: float) -> dict:
    build_audio = partial(
        build_call_audio,
        config.clips,
        duration_seconds=duration_seconds,
        gap_seconds=config.gap_seconds,
    )
    run_stream = partial(callers.run_stream, config.address, is_conversation=config.conversation)
    calls = [
        partial(run_stream, build_audio(n), RAMP_SECONDS * n / stream_count)
        for n in range(stream_count)
    ]
    calls += [
        partial(callers.run_job, config.address, build_audio(n)) for n in range(config.job_count)
    ]
    with UsageMonitor(config.metrics_urls) as usage, ThreadPoolExecutor(len(calls)) as executor:
        start_time = time.perf_counter()
        results = list(executor.map(lambda call: call(), calls))
        elapsed_seconds = time.perf_counter() - start_time
    return build_report(results[:stream_count], results[stream_count:], elapsed_seconds, usage)
