"""Acoustic scores of edits. All scores are natural logs of likelihood ratios."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from stapes.core.transcript import CorrectionSource, Word
from stapes.rescoring.edit import Edit

MAX_ACOUSTIC_PENALTY = 22.0  # an edit whose acoustic score is further below 0 is rejected
MAX_KEYTERM_ACOUSTIC_PENALTY = 30.0
SOFTMAX_TEMPERATURE = 3.0  # calibrates the models' overconfident log-likelihood margins


@dataclass(frozen=True, slots=True)
class ScoredEdit:
    edit: Edit
    acoustic_log_ratio: float  # of the edit to the recognized words
    previous_margin: float = 0  # the margin by which an earlier correction of these words won

    @property
    def acoustic_score(self) -> float:
        """Returns `acoustic_log_ratio`, normalized to an `edit.text` length of 8 characters."""
        return self.acoustic_log_ratio * 12 / (len(self.edit.text) + 4)

    @property
    def total_score(self) -> float:
        return self.acoustic_score + self.edit.prior_log_ratio - self.previous_margin

    @property
    def is_plausible(self) -> bool:
        is_keyterm = self.edit.source is CorrectionSource.KEYTERM
        max_penalty = MAX_KEYTERM_ACOUSTIC_PENALTY if is_keyterm else MAX_ACOUSTIC_PENALTY
        return -self.acoustic_score <= max_penalty

    def overlaps_span(self, span: range) -> bool:
        return self.edit.words.start < span.stop and span.start < self.edit.words.stop


def compute_path_scores(edits: Sequence[ScoredEdit], word_count: int) -> dict[ScoredEdit, float]:
    """Returns the maximum total score of a non-overlapping edit set containing each of `edits`.

    A two-word edit thus competes with the best pair of one-word edits.
    """
    before, after = [0.0] * (word_count + 1), [0.0] * (word_count + 1)
    for scored in sorted(edits, key=lambda e: e.edit.words.stop):
        span = scored.edit.words
        if (total := before[span.start] + scored.total_score) > before[span.stop]:
            before[span.stop :] = [total] * (word_count + 1 - span.stop)
    for scored in sorted(edits, key=lambda e: -e.edit.words.start):
        span = scored.edit.words
        if (total := after[span.stop] + scored.total_score) > after[span.start]:
            after[: span.start + 1] = [total] * (span.start + 1)
    return {e: before[e.edit.words.start] + e.total_score + after[e.edit.words.stop] for e in edits}


def compute_confidence(margins: Sequence[float]) -> float:
    """Returns the probability of a hypothesis that outscores its competitors by `margins`."""
    return 1 / (1 + sum(math.exp(-max(margin, 0) / SOFTMAX_TEMPERATURE) for margin in margins))


def compute_correction_margin(words: Sequence[Word]) -> float:
    """Returns the log-odds margin of the most confident correction in `words`, or 0 if none."""
    best = max((word.correction.confidence for word in words if word.correction), default=0)
    return SOFTMAX_TEMPERATURE * math.log(best / max(1 - best, 1e-9)) if best > 0.5 else 0
