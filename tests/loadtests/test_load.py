"""Tests of the load test's search and report, and of the server's capacity measurement."""

import time
from itertools import count
from pathlib import Path

import pytest

from loadtests.load.__main__ import find_max_streams
from loadtests.load.callers import CallResult
from loadtests.load.report import compute_wer, meets_target
from loadtests.load.run import LoadConfig, run_load
from loadtests.load.speech import SAMPLE_CLIP, CallAudio
from stapes.app import capacity
from stapes.app.pipeline import Pipeline
from stapes.client import DictationConfig
from stapes.evaluation import Clip, score
from stapes.store.settings import StoreSettings
from stapes.store.store import Store


def build_config_without_interims(**fields):
    return DictationConfig(**fields | {"interim_results": False})


def build_call_result(reference, hypothesis, error=""):
    return CallResult(CallAudio(b"", [], reference, "en"), hypothesis, error)


@pytest.mark.parametrize(
    ("reference", "hypothesis"),
    [
        (SAMPLE_CLIP.text, "chief complaint chest pain for 3 days blood pressure 142/80"),
        ("Give 2.5 mg of GLP-1, at 74° or 5%.", "give 2 5 mg of glp 1 at 74 or 5"),
        ("She doesn't smoke.", "She does smoke, too"),
    ],
)
def test_wer_matches_evaluation_package_and_ignores_failed_calls(reference, hypothesis):
    results = [
        build_call_result(reference, hypothesis),
        build_call_result("No", "", error="UNAVAILABLE"),
    ]
    expected = score([Clip(Path(), reference)], [hypothesis]).wer.percent
    assert compute_wer(results) == round(expected, 1)


@pytest.mark.parametrize(
    ("initial_stream_count", "limit"), [(1, 0), (1, 1), (4, 13), (64, 13), (8, 200)]
)
def test_max_streams_search_is_within_ten_percent_of_limit(initial_stream_count, limit):
    assert (
        0.9 * limit
        <= find_max_streams(initial_stream_count, lambda streams: streams <= limit)
        <= limit
    )


def test_report_separates_rejected_and_admitted_streams(
    settings, model, serve, tmp_path, monkeypatch
):
    monkeypatch.setattr("loadtests.load.run.RAMP_SECONDS", 0.2)
    monkeypatch.setattr("loadtests.load.callers.DictationConfig", build_config_without_interims)
    backend = Pipeline(settings.model_copy(update={"max_streams": 1}), model).create_backend()
    with Store(StoreSettings(data_dir=tmp_path)) as store, serve(backend, store) as address:
        report = run_load(
            LoadConfig(address, [SAMPLE_CLIP], gap_seconds=0.5), stream_count=2, duration_seconds=1
        )
    assert (report["admitted"], report["refusal_seconds"]["count"]) == (1, 1)
    assert (report["errors"], report["utterances_with_no_final"]) == ({}, 0)
    assert report["stream_wer"] < 20
    assert not meets_target(report, target_seconds=1000)


@pytest.mark.parametrize(("cpu_seconds", "speed"), [(0.25, 80), (1, 20), (100, 0)])
def test_capacity_is_proportional_to_model_speed(monkeypatch, cpu_seconds, speed):
    # `cpu_seconds` is the total for two concurrent 5 s clips on two cores.

    class FakeModel:
        def transcribe(self, clips):
            return []

    monkeypatch.setattr(time, "process_time", count(0, cpu_seconds).__next__)
    expected = max(capacity.MIN_STREAM_CAPACITY, round(capacity.TARGET_UTILIZATION * speed))
    assert capacity.measure_capacity(FakeModel(), core_count=2) == expected
