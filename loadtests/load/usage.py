"""Samples the CPU and memory usage of local or remote servers from their /metrics endpoints."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import httpx
from prometheus_client.parser import text_string_to_metric_families

POLL_INTERVAL_SECONDS = 2


def scrape_metrics(urls: Sequence[str]) -> Counter[str]:
    """Returns each metric sample summed over `urls`, keyed by "name" or "name:label_value"."""
    totals: Counter[str] = Counter()
    for url in urls:
        response = httpx.get(url, trust_env=False, timeout=30)
        for family in text_string_to_metric_families(response.text):
            for sample in family.samples:
                totals[":".join([sample.name, *sample.labels.values()])] += sample.value
    return totals


class UsageMonitor:
    def __init__(self, urls: Sequence[str]) -> None:
        self._urls = urls
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._poll_metrics)
        self.samples: list[tuple[float, Counter[str]]] = []

    def __enter__(self) -> "UsageMonitor":
        self._record_sample()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()
        self._record_sample()

    def get_metric_increase(self, metric_name: str) -> float:
        return self.samples[-1][1][metric_name] - self.samples[0][1][metric_name]

    def build_timeline(self) -> list[dict[str, float]]:
        timeline = []
        for (start, before), (end, after) in pairwise(self.samples[:-1]):
            cpu_seconds = after["process_cpu_seconds_total"] - before["process_cpu_seconds_total"]
            point = {
                "second": round(end - self.samples[0][0], 1),
                "cores": round(cpu_seconds / (end - start), 2),
                "megabytes": round(after["process_resident_memory_bytes"] / 2**20),
            }
            timeline.append(point)
        return timeline

    def _record_sample(self) -> None:
        self.samples.append((time.perf_counter(), scrape_metrics(self._urls)))

    def _poll_metrics(self) -> None:
        while not self._stop_event.wait(POLL_INTERVAL_SECONDS):
            self._record_sample()
