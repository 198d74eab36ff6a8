"""Builds the report of one run, and plots several runs."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from loadtests.load.callers import CallResult
from loadtests.load.usage import UsageMonitor

MEASURED_DURATION_RANGE = (3, 8)  # latency is reported for utterances in this duration range
REJECTION_STATUS = "RESOURCE_EXHAUSTED"
# A symbol, or a word that may contain punctuation other than a hyphen or a slash, as in "2.5".
WORD_PATTERN = re.compile(r"[%°+<=>]|\w+(?:[^\w\s%°+<=>/-]+\w+)*")


def build_report(
    stream_results: list[CallResult],
    job_results: list[CallResult],
    elapsed_seconds: float,
    usage_monitor: UsageMonitor,
) -> dict:
    admitted = [call for call in stream_results if call.error != REJECTION_STATUS]
    utterances = [
        (call, index)
        for call in admitted
        for index, (start, end) in enumerate(call.speech.spans)
        if MEASURED_DURATION_RANGE[0] <= end - start <= MEASURED_DURATION_RANGE[1]
    ]
    final_latencies = [
        (call.final_latencies[index], call.is_final_deferred(index))
        for call, index in utterances
        if index in call.final_latencies
    ]
    interim_latencies = [
        call.first_interim_latencies[index]
        for call, index in utterances
        if index in call.first_interim_latencies
    ]
    rejection_latencies = [
        call.elapsed_seconds for call in stream_results if call.error == REJECTION_STATUS
    ]
    audio_seconds = sum(
        call.speech.duration_seconds for call in (*admitted, *job_results) if not call.error
    )
    report = {
        "streams": len(stream_results),
        "admitted": len(admitted),
        "jobs": len(job_results),
        "errors": dict(Counter(call.error for call in (*admitted, *job_results) if call.error)),
        "refusal_seconds": compute_percentiles(rejection_latencies),
        "audio_seconds": round(audio_seconds),
        "real_time_factor": round(elapsed_seconds / audio_seconds, 4) if audio_seconds else None,
        "first_interim_seconds": compute_percentiles(interim_latencies),
        "final_seconds": compute_percentiles(
            [latency for latency, is_deferred in final_latencies if not is_deferred]
        ),
        "held_final_seconds": compute_percentiles(
            [latency for latency, is_deferred in final_latencies if is_deferred]
        ),
        "utterances_with_no_final": len(utterances) - len(final_latencies),
        "interims": sum(call.interim_count for call in admitted),
        "stream_wer": compute_wer(admitted),
        "job_wer": compute_wer(job_results),
        "job_seconds": compute_percentiles([call.elapsed_seconds for call in job_results]),
    }
    if usage_monitor.get_metric_increase("process_cpu_seconds_total"):
        shed_count = usage_monitor.get_metric_increase("stapes_shed_total:interim")
        report |= {
            "share_of_interims_shed": round(
                shed_count / ((shed_count + report["interims"]) or 1), 2
            ),
            "cpu_seconds": round(usage_monitor.get_metric_increase("process_cpu_seconds_total"), 1),
            "most_megabytes": max(
                (point["megabytes"] for point in usage_monitor.build_timeline()), default=None
            ),
            "timeline": usage_monitor.build_timeline(),
        }
    return report


def meets_target(report: dict, target_seconds: float) -> bool:
    final_latencies = report["final_seconds"]
    has_failed = report["errors"] or report["admitted"] < report["streams"]
    return not has_failed and (
        not report["streams"] or bool(final_latencies and final_latencies["p95"] <= target_seconds)
    )


def compute_percentiles(latencies: Sequence[float]) -> dict[str, float] | None:
    if not latencies:
        return None
    return {"count": len(latencies)} | {
        f"p{p}": round(float(np.percentile(latencies, p)), 3) for p in (50, 95, 99)
    }


def plot_runs(reports: list[dict], target_seconds: float, output_path: Path) -> None:
    from matplotlib.figure import Figure

    reports = sorted(reports, key=lambda run: run["streams"])
    figure = Figure((12, 3.6), layout="constrained")
    latency_axes, cpu_axes, memory_axes = figure.subplots(1, 3)
    runs_with_finals = [run for run in reports if run["final_seconds"]]
    for percentile in "p50", "p95", "p99":
        points = (
            [run["streams"] for run in runs_with_finals],
            [run["final_seconds"][percentile] for run in runs_with_finals],
        )
        latency_axes.plot(*points, "o-", label=percentile)
    latency_axes.axhline(target_seconds, color="grey", linestyle=":", label="target")
    latency_axes.set(xlabel="streams", ylabel="end of speech to final (s)", ylim=(0, None))
    latency_axes.legend()
    for axes, name in (cpu_axes, "cores"), (memory_axes, "megabytes"):
        for run in (run for run in reports if "timeline" in run):
            points = (
                [point["second"] for point in run["timeline"]],
                [point[name] for point in run["timeline"]],
            )
            axes.plot(*points, label=f"{run['streams']} streams, {run['jobs']} jobs")
            axes.legend()
        axes.set(xlabel="seconds", ylabel=name, ylim=(0, None))
    figure.savefig(output_path)


def compute_wer(call_results: Sequence[CallResult]) -> float | None:
    """Returns the pooled WER of the successful `call_results`, in percent.

    Ignores case and punctuation. Returns None if those calls have no reference words.
    """
    # `stapes.evaluation` is not used, since the service image lacks the `evaluation` extra.
    error_count = word_count = 0
    for result in call_results:
        if not result.error:
            reference = WORD_PATTERN.findall(result.speech.text.lower())
            error_count += Levenshtein.distance(
                reference, WORD_PATTERN.findall(result.text.lower())
            )
            word_count += len(reference)
    return round(100 * error_count / word_count, 1) if word_count else None
