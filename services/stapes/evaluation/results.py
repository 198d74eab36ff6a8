"""Computes the results of one `stapes eval` run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stapes.audio.manifest import Clip
from stapes.evaluation.comparison import MetricDifference, compare_systems
from stapes.evaluation.diarization_metrics import SpeakerReport, Spoken, score_speakers
from stapes.evaluation.metrics import METRICS, Metric
from stapes.evaluation.rates import Estimate, Rate
from stapes.evaluation.scoring import Report, ScoredClip, build_report, score_clips

if TYPE_CHECKING:
    from stapes.evaluation.agreement import RaterAgreement
    from stapes.evaluation.similarity import Embedder

SPEAKER_METRICS = {
    "word_speaker_errors": Metric("wrong speaker", lower_is_better=True),
    "der": Metric("DER", lower_is_better=True),
    "right_speaker_counts": Metric("speaker count"),
}
ALL_METRICS = METRICS | SPEAKER_METRICS


@dataclass(frozen=True, slots=True)
class SystemOutput:
    """One system's `texts` and `segments` by clip index, omitting failed clips."""

    name: str
    texts: Mapping[int, str]
    segments: Mapping[int, Sequence[Spoken]] | None = None


@dataclass(frozen=True, slots=True)
class SystemResult:
    name: str
    texts: Sequence[str]
    scored_clips: Sequence[ScoredClip]
    report: Report
    speaker_report: SpeakerReport
    differences: dict[str, MetricDifference]  # by metric: this system minus the first

    @property
    def scores(self) -> dict[str, Rate | Estimate]:
        parts = (self.report, METRICS), (self.speaker_report, SPEAKER_METRICS)
        scores = {name: getattr(part, name) for part, names in parts for name in names}
        return {name: score for name, score in scores.items() if score}


@dataclass(frozen=True, slots=True)
class EvaluationResults:
    systems: Sequence[SystemResult] = ()
    failed_clip_count: int = 0
    agreements: Sequence["RaterAgreement"] = ()


def evaluate_systems(
    clips: Sequence[Clip],
    outputs: Sequence[SystemOutput],
    normalize: bool,
    embedder: "Embedder | None",
) -> EvaluationResults:
    """Returns the scores of each of `outputs` on the `clips` that all of them transcribed."""
    indexes = [i for i in range(len(clips)) if all(i in output.texts for output in outputs)]
    common_clips = [clips[index] for index in indexes]
    systems: list[SystemResult] = []
    for output in outputs:
        texts = [output.texts[index] for index in indexes]
        scored = score_clips(common_clips, texts, normalize=normalize, embedder=embedder)
        speakers = SpeakerReport(None, None, None)
        if output.segments is not None:
            speakers = score_speakers(common_clips, [output.segments[index] for index in indexes])
        differences = compare_systems(scored, systems[0].scored_clips) if systems else {}
        report = build_report(scored)
        systems.append(SystemResult(output.name, texts, scored, report, speakers, differences))
    return EvaluationResults(systems, len(clips) - len(common_clips))
