"""Scores proposed edits with the acoustic model."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from stapes.core.acoustic import AcousticOutput, ScoringRequest
from stapes.core.transcript import Word, normalize_words
from stapes.models.acoustic.interface import AcousticModel
from stapes.rescoring.edit import Edit, slice_span
from stapes.rescoring.edit_selector import EditSelector
from stapes.rescoring.safety import SafetyRules
from stapes.rescoring.scored_edit import ScoredEdit, compute_correction_margin
from stapes.runtime.telemetry.metrics import CORRECTIONS

MAX_CANDIDATES_PER_SPAN = 3


class AcousticRescorer:
    def __init__(self, model: AcousticModel, safety: SafetyRules) -> None:
        self.model = model
        self.safety = safety
        self._max_edits: int | None = getattr(model, "max_edits_per_utterance", None)

    def apply_edits(
        self, output: AcousticOutput, words: Sequence[Word], edits: Sequence[Edit]
    ) -> tuple[Word, ...]:
        """Returns `words` with accepted `edits` applied and uncertain drugs or numbers flagged."""
        scored_edits = self.score_edits(output, words, edits)
        result = EditSelector(words, scored_edits, self.safety).select_words()
        corrected = [word for word in result if word.correction and word not in words]
        for source, span in {(edit.source, edit.words) for edit in edits}:
            start, end = words[span[0]].start, words[span[-1]].end
            inside = [word for word in corrected if start <= word.start < end]
            is_accepted = bool(inside) and (inside[0].start, inside[-1].end) == (start, end)
            is_accepted &= all(w.correction and w.correction.source is source for w in inside)
            CORRECTIONS.labels(source.name.lower(), "accepted" if is_accepted else "refused").inc()
        return result

    def score_edits(
        self, output: AcousticOutput, words: Sequence[Word], edits: Iterable[Edit]
    ) -> list[ScoredEdit]:
        """Returns the scored `edits` that pass `is_plausible`, by descending `total_score`."""
        by_span: dict[range, list[Edit]] = defaultdict(list)
        for edit in edits:
            if edit.text.strip() not in ("", normalize_words(slice_span(words, edit.words))):
                by_span[edit.words].append(edit)
        if self._max_edits:
            by_span = _prune_edits(by_span, self._max_edits)
        requests = []
        for span, candidates in by_span.items():
            start, end = words[span[0]].start, words[span[-1]].end
            original = normalize_words([w for w in output.words if w.end > start and w.start < end])
            requests.append(ScoringRequest(start, end, (original, *(e.text for e in candidates))))
        responses = self.model.score(output, requests) if requests else []
        results = []
        for span, (baseline, *scores) in zip(by_span, responses, strict=True):
            if math.isfinite(baseline):
                margin = compute_correction_margin(slice_span(words, span))
                for edit, score in zip(by_span[span], scores, strict=True):
                    results.append(ScoredEdit(edit, output.weight * (score - baseline), margin))
        return sorted((e for e in results if e.is_plausible), key=lambda e: -e.total_score)


def _prune_edits(by_span: dict[range, list[Edit]], max_edits: int) -> dict[range, list[Edit]]:
    """Returns the up to `max_edits` edits in `by_span` with the highest priors, grouped by span."""
    groups = (sorted(edits, key=lambda edit: -edit.prior_log_ratio) for edits in by_span.values())
    # Ranked per replaced word, or joins of two misrecognized words would use the whole budget.
    ranked = sorted(groups, key=lambda edits: -edits[0].prior_log_ratio / len(edits[0].words))
    span_count = max_edits // MAX_CANDIDATES_PER_SPAN
    return {edits[0].words: edits[:MAX_CANDIDATES_PER_SPAN] for edits in ranked[:span_count]}
