"""Tests of metrics, structured logs and health probes."""

import asyncio
import json
import subprocess
import sys
import time

import httpx
import numpy as np
import pytest
from prometheus_client import REGISTRY

from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import Drained, Utterance, UtteranceState
from stapes.core.transcript import Segment, Word, to_samples
from stapes.errors import NotFoundError
from stapes.runtime.telemetry import monitor, stream_metrics
from stapes.runtime.telemetry.tracing import trace_call


def get_metric_value(metric_name, **labels):
    return REGISTRY.get_sample_value(f"stapes_{metric_name}", labels) or 0


def test_final_delay_is_measured_from_end_of_last_word(monkeypatch):
    def build_utterance(end_seconds, state):
        return Utterance(np.zeros(1), 0, to_samples(end_seconds), state)

    initial_delay = get_metric_value("final_delay_seconds_sum", mode="dictation")
    initial_audio_seconds = get_metric_value("audio_seconds_total", mode="dictation")
    meter = stream_metrics.StreamMeter(StreamConfig())
    for clock, item in (
        (103.2, build_utterance(3.2, UtteranceState.PAUSED)),
        (103.5, build_utterance(3.2, UtteranceState.FINISHED)),
    ):
        monkeypatch.setattr(time, "monotonic", lambda clock=clock: clock)
        meter.record_input(item)
    monkeypatch.setattr(time, "monotonic", lambda: 103.7)
    meter.record_output(Segment(1, True, (Word("no", 0, to_samples(3)),), ()))
    meter.record_input(Drained(to_samples(5)))
    assert get_metric_value(
        "final_delay_seconds_sum", mode="dictation"
    ) - initial_delay == pytest.approx(0.7)
    assert get_metric_value(
        "audio_seconds_total", mode="dictation"
    ) - initial_audio_seconds == pytest.approx(5)


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (NotFoundError(), "NOT_FOUND"),
        (KeyError(), "INTERNAL"),
        (asyncio.CancelledError(), "CANCELLED"),
    ],
)
def test_call_is_counted_by_status_code(error, code):
    with pytest.raises(type(error)), trace_call("test"):
        raise error
    assert get_metric_value("calls_total", method="test", code=code) == 1


LOGGING_PROGRAM = """
import asyncio, gc, logging
from stapes.runtime.telemetry.tracing import trace_call
from stapes.runtime.telemetry.setup import configure_logging, configure_tracing

async def raise_key_error(word):
    raise KeyError(word)

async def main():
    with trace_call("call", [("traceparent", "00-" + "ab" * 16 + "-" + "cd" * 8 + "-01")]):
        logging.getLogger("stapes.test").info("inside")
        logging.getLogger("httpx").info("GET /?patient=%s", input())
    asyncio.create_task(raise_key_error(input()))
    await asyncio.sleep(0.01)
    gc.collect()

configure_logging("gateway")
configure_tracing("gateway")
asyncio.run(main())
"""


def test_logs_are_json_with_trace_id_and_without_error_messages():
    process = subprocess.run(
        [sys.executable, "-c", LOGGING_PROGRAM],
        input="warfarin\n" * 2,
        capture_output=True,
        text=True,
    )
    call_record, error_record = map(json.loads, process.stderr.splitlines())
    assert (call_record["event"], call_record["role"], call_record["trace_id"]) == (
        "inside",
        "gateway",
        "ab" * 16,
    )
    assert (error_record["error"], "in raise_key_error" in error_record["traceback"]) == (
        "KeyError",
        True,
    )
    assert "warfarin" not in process.stderr


async def test_liveness_passes_during_startup_and_fails_when_loop_blocks(monkeypatch):
    monkeypatch.setattr(monitor, "LIVENESS_TIMEOUT_SECONDS", 0.5)
    server = monitor.MonitoringServer()
    address = server.start("127.0.0.1:0")

    def get_status_codes():
        paths = "livez", "readyz", "metrics", "other"
        return [
            httpx.get(f"http://{address}/{path}", trust_env=False).status_code for path in paths
        ]

    assert get_status_codes() == [200, 503, 200, 404]
    server.attach_event_loop(lambda: True)
    assert await asyncio.to_thread(get_status_codes) == [200, 200, 200, 404]
    assert get_status_codes()[0] == 503  # this call blocks the event loop
