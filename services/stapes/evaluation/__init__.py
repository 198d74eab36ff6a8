"""Scores transcripts against the references in a manifest."""

from stapes.audio.manifest import Clip, Turn, read_manifest
from stapes.runtime.extras import require_extra

with require_extra("evaluation"):
    from stapes.evaluation.diarization_metrics import SpeakerReport, Spoken, score_speakers
    from stapes.evaluation.rates import Rate
    from stapes.evaluation.scoring import Report, score
    from stapes.evaluation.transcripts import spoken_in

__all__ = [
    "Clip",
    "Rate",
    "Report",
    "SpeakerReport",
    "Spoken",
    "Turn",
    "read_manifest",
    "score",
    "score_speakers",
    "spoken_in",
]
