"""Selects the scored edits to apply, and flags uncertain drugs and numbers for review."""

from collections.abc import Sequence
from dataclasses import replace

from stapes.core.transcript import (
    Correction,
    ReviewFlag,
    ReviewReason,
    Word,
    get_outer_punctuation,
    normalize_word,
    normalize_words,
)
from stapes.rescoring.edit import get_original_text, interpolate_word_times
from stapes.rescoring.safety import SafetyRules, SafetyViolation
from stapes.rescoring.scored_edit import ScoredEdit, compute_confidence, compute_path_scores

# Natural logs of likelihood ratios.
AMBIGUITY_MARGIN = 2.5  # two hypotheses within this margin are ambiguous
ACOUSTIC_AMBIGUITY_MARGIN = 10.0  # applies instead if the runner-up has the better acoustic score
DELETED_WORD_MARGIN = 3.0
REVIEW_MARGIN = 4.0  # a drug that loses by less than this is offered for review
MAX_DRUG_ACOUSTIC_PENALTY = 12.0  # beyond this, LOW_SCORE_DRUG_REVIEW_THRESHOLD applies

# Confidences. Below the first two, a misspelled word is safer than a possibly wrong edit.
MIN_EDIT_CONFIDENCE = 0.35
MIN_DRUG_CONFIDENCE = 0.6
HIGH_CONFIDENCE = 0.75  # below the last two, a drug edit is applied but flagged
LOW_SCORE_DRUG_REVIEW_THRESHOLD = 0.92

MAX_ALTERNATIVES = 3


class EditSelector:
    """Applies non-overlapping edits to one utterance greedily, by descending path score."""

    def __init__(self, words: Sequence[Word], edits: list[ScoredEdit], safety: SafetyRules) -> None:
        self._safety = safety
        self._path_scores = scores = compute_path_scores(edits, len(words))
        self._edits = sorted(edits, key=lambda e: (-round(scores[e], 6), -e.total_score))
        self._words_by_index = [[word] for word in words]  # the output for each input word

    def select_words(self) -> tuple[Word, ...]:
        resolved: set[int] = set()
        for scored in self._edits:
            span, score = scored.edit.words, max(scored.total_score, scored.acoustic_log_ratio)
            if not resolved.isdisjoint(span) or score < -REVIEW_MARGIN:
                continue
            if (words := self._resolve_edit(self._restore_deleted_word(scored))) is not None:
                self._words_by_index[span.start : span.stop] = [words, *([] for _ in span[1:])]
                resolved.update(span)
        return tuple(word for words in self._words_by_index for word in words)

    def _restore_deleted_word(self, scored_edit: ScoredEdit) -> ScoredEdit:
        """Returns the best one-word extension of `scored_edit`, or else `scored_edit` itself."""
        # An extension must improve the acoustic log ratio by more than `DELETED_WORD_MARGIN`.
        words = scored_edit.edit.text.split()
        extensions = [
            other
            for other in self._edits
            if other.edit.words == scored_edit.edit.words
            and words in (other.edit.text.split()[1:], other.edit.text.split()[:-1])
            and other.acoustic_log_ratio > scored_edit.acoustic_log_ratio + DELETED_WORD_MARGIN
        ]
        if scored_edit.total_score <= 0 or not extensions:
            return scored_edit
        best = max(extensions, key=lambda other: other.acoustic_log_ratio + other.total_score)
        margin = best.previous_margin + best.total_score - scored_edit.total_score
        extended = replace(best, previous_margin=margin)
        self._path_scores[extended] = self._path_scores[scored_edit]
        return extended

    def _resolve_edit(self, top_edit: ScoredEdit) -> list[Word] | None:
        """Returns the output words for the span of `top_edit`, or None to try the next edit."""
        edit, score, safety = top_edit.edit, top_edit.total_score, self._safety
        old = [word for index in edit.words for word in self._words_by_index[index]]
        new_drugs = safety.get_drug_set(edit.text) - safety.get_drug_set(normalize_words(old))
        is_close_drug = new_drugs and top_edit.acoustic_log_ratio > -REVIEW_MARGIN
        match safety.check_edit(self._words_by_index, edit):
            case SafetyViolation.VALUE if score > (-AMBIGUITY_MARGIN if len(old) == 1 else 0):
                return _flag_words(old, ReviewReason.DOUBTFUL_NUMBER, [top_edit])
            case SafetyViolation.DRUG if score > 0 or is_close_drug:
                return _flag_words(old, ReviewReason.DOUBTFUL_DRUG, [top_edit])
            case SafetyViolation.MEANING if score > 0:
                return old  # if the best edit changes the meaning, the second best is no safer
            case None if new_drugs:
                return self._resolve_drug_edit(old, top_edit, new_drugs)
            case None if score > 0:
                confidence = self._compute_confidence(top_edit)
                # Replacing several valid words at once requires more confidence.
                known_count = sum(safety.are_known_words([normalize_word(word)]) for word in old)
                threshold = HIGH_CONFIDENCE if known_count > 1 else MIN_EDIT_CONFIDENCE
                return _replace_words(old, top_edit, confidence) if confidence >= threshold else old
        return None

    def _resolve_drug_edit(
        self, words: list[Word], top_edit: ScoredEdit, drugs: set[str]
    ) -> list[Word] | None:
        if top_edit.total_score <= 0 and self._safety.are_known_words(
            normalize_words(words).split()
        ):
            return None
        others = [
            other
            for other in self._find_competitors(top_edit)
            if (names := self._safety.get_drug_set(other.edit.text)) - drugs and not drugs <= names
        ]
        confidence = self._compute_confidence(top_edit)
        if confidence < MIN_DRUG_CONFIDENCE or any(self._is_ambiguous(e, top_edit) for e in others):
            return _flag_words(words, ReviewReason.DOUBTFUL_DRUG, [top_edit, *others])
        new = _replace_words(words, top_edit, confidence)
        is_good_fit = -top_edit.acoustic_score <= MAX_DRUG_ACOUSTIC_PENALTY
        threshold = HIGH_CONFIDENCE if is_good_fit else LOW_SCORE_DRUG_REVIEW_THRESHOLD
        is_contested = any(
            _has_better_score(e, top_edit) or _is_close_join(e, top_edit) for e in others
        )
        is_confident = confidence >= threshold and not is_contested
        return new if is_confident else _flag_words(new, ReviewReason.DOUBTFUL_DRUG, others)

    def _is_ambiguous(self, other: ScoredEdit, top_edit: ScoredEdit) -> bool:
        # A higher prior may break a tie between drugs, but must not override the audio.
        margin = (
            ACOUSTIC_AMBIGUITY_MARGIN if _has_better_score(other, top_edit) else AMBIGUITY_MARGIN
        )
        return self._path_scores[top_edit] - self._path_scores[other] < margin

    def _compute_confidence(self, scored_edit: ScoredEdit) -> float:
        """Returns the probability of `scored_edit` relative to no edit and overlapping edits."""
        words = set(scored_edit.edit.text.split())
        margins = {
            other.edit.text: self._path_scores[scored_edit] - self._path_scores[other]
            for other in reversed(self._find_competitors(scored_edit))
            if not words <= (other_words := set(other.edit.text.split()))
            and not other_words <= words
        }
        return compute_confidence([scored_edit.total_score, *margins.values()])

    def _find_competitors(self, target: ScoredEdit) -> list[ScoredEdit]:
        return [e for e in self._edits if e.overlaps_span(target.edit.words) and e is not target]


def _has_better_score(competitor: ScoredEdit, top_edit: ScoredEdit) -> bool:
    is_competitor = competitor.edit.words == top_edit.edit.words and competitor.total_score > 0
    return is_competitor and competitor.acoustic_score > top_edit.acoustic_score + AMBIGUITY_MARGIN


def _is_close_join(competitor: ScoredEdit, top_edit: ScoredEdit) -> bool:
    is_one_word = " " not in competitor.edit.text
    is_close = competitor.total_score > max(0, top_edit.total_score - 2 * REVIEW_MARGIN)
    return is_close and is_one_word and set(top_edit.edit.words) < set(competitor.edit.words)


def _flag_words(words: list[Word], reason: ReviewReason, edits: list[ScoredEdit]) -> list[Word]:
    alternatives = tuple(dict.fromkeys(scored.edit.text for scored in edits))[:MAX_ALTERNATIVES]
    return [replace(word, review_flag=ReviewFlag(reason, alternatives)) for word in words]


def _replace_words(
    old_words: Sequence[Word], top_edit: ScoredEdit, confidence: float
) -> list[Word]:
    """Returns the words of `top_edit` with the times, casing and punctuation of `old_words`."""
    edit, original = top_edit.edit, get_original_text(old_words)
    correction = None if original == edit.text else Correction(original, edit.source, confidence)
    texts = edit.text.split()
    timed_words = interpolate_word_times(old_words, texts)
    opening, closing = get_outer_punctuation(old_words)
    if old_words[0].text.removeprefix(opening)[:1].isupper():
        texts[0] = texts[0].capitalize()
    texts[0] = opening + texts[0]
    texts[-1] += closing
    return [
        replace(word, text=text, confidence=confidence, correction=correction)
        for word, text in zip(timed_words, texts, strict=True)
    ]
