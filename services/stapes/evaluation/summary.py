"""Formats evaluation results as JSON or as a plain-text table."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from stapes.evaluation.metrics import METRICS
from stapes.evaluation.rates import Estimate, Rate
from stapes.evaluation.results import ALL_METRICS, EvaluationResults, SystemResult

if TYPE_CHECKING:
    from stapes.evaluation.agreement import RaterAgreement


def get_score_value(score: Rate | Estimate) -> float:
    return score.percent if isinstance(score, Rate) else score.value


def build_json_report(results: EvaluationResults) -> dict[str, Any]:
    """Returns `results` as a dict: the first system at the top level, the rest in "others"."""
    fields: dict[str, Any] = {}
    if results.systems:
        first, *others = map(_build_system_fields, results.systems)
        del first["differences"]
        fields = {**first, "failed_clips": results.failed_clip_count, "others": others}
    return {**fields, "ratings": [asdict(agreement) for agreement in results.agreements]}


def format_table(results: EvaluationResults) -> str:
    blocks = [list(_format_system_scores(system, results)) for system in results.systems]
    blocks += [list(_format_agreement(agreement)) for agreement in results.agreements]
    return "\n\n".join(map("\n".join, blocks))


def format_p_value(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def _build_system_fields(system: SystemResult) -> dict[str, Any]:
    pairs = zip(system.scored_clips, system.texts, strict=True)
    return {
        "system": system.name,
        **asdict(system.report),
        **asdict(system.speaker_report),
        "differences": {name: asdict(delta) for name, delta in system.differences.items()},
        "transcripts": [{"audio": str(item.clip.audio), "text": text} for item, text in pairs],
    }


def _format_system_scores(system: SystemResult, results: EvaluationResults) -> Iterator[str]:
    report, first = system.report, results.systems[0]
    if system is first:
        counts = f"{report.speech_clips} with speech, {report.noise_clips} without"
        yield f"clips: {counts}, {results.failed_clip_count} failed"
    if len(results.systems) > 1:
        yield f"{system.name}:"
    for name, score in system.scores.items():
        metric = ALL_METRICS[name]
        counts = f"{score.count}/{score.total}" if isinstance(score, Rate) else ""
        value, low, high = map(metric.format_value, (get_score_value(score), score.low, score.high))
        interval = f"(95% interval {low} to {high})"
        yield f"{metric.label:14}{value:>6}{metric.unit:1}  {counts:>11}  {interval}"
    if report.noise_clips:
        yield f"{'invented words':14}{report.invented_words:6}"
    if system.differences:
        yield f"\n{system.name} less {first.name}:"
    for name, delta in system.differences.items():
        metric = METRICS[name]
        values = delta.value, delta.low, delta.high
        value, low, high = (metric.format_value(number, "+") for number in values)
        test = f"Wilcoxon {format_p_value(delta.p_value)} on {delta.clips} clips"
        yield f"{metric.label:14}{value:>6}  (95% interval {low} to {high}; {test})"


def _format_agreement(agreement: "RaterAgreement") -> Iterator[str]:
    yield f"{agreement.criterion}: {agreement.notes} notes, {len(agreement.raters)} raters"
    kappa = "none" if agreement.kappa is None else f"{agreement.kappa:.3f}"
    yield f"Fleiss' kappa {kappa:>6}  ({agreement.kappa_notes} notes)"
    for pair in agreement.taus:
        tau = "none" if pair.tau is None else f"{pair.tau:.3f}"
        test = "" if pair.p_value is None else f", {format_p_value(pair.p_value)}"
        yield f"Kendall's tau {tau:>6}  {pair.one} and {pair.other} ({pair.notes} notes{test})"
