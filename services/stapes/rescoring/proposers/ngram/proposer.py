"""Reweights the vocabulary's edits with an n-gram model, and adds the model's own edits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from stapes.core.acoustic import AcousticOutput
from stapes.core.transcript import CorrectionSource, Word, normalize_word
from stapes.errors import ModelError
from stapes.language import Language
from stapes.language.lexicon.lexicon import Lexicon
from stapes.rescoring.edit import Edit, iter_spans, slice_span
from stapes.rescoring.ngram.model import NgramModel
from stapes.rescoring.ngram.model_file import read_model
from stapes.rescoring.proposers.ngram.candidates import SiteVocabulary
from stapes.rescoring.proposers.ngram.scorer import NgramScorer

HIGH_CONFIDENCE = 0.9  # the acoustic model's confidence in a word
MAX_SPAN_WORDS = 3
MAX_EDITS_PER_SPAN = 4
MAX_UNIGRAM_LOG_RATIO = 3.0  # natural log; frequency alone must not replace a rare word


class NgramProposer:
    def __init__(self, model: NgramModel, lexicon: Lexicon, language: Language) -> None:
        self.weight = model.weight
        self._lexicon = lexicon
        self._language = language
        self._scorer = NgramScorer(model, lexicon, language)
        self._vocabulary = SiteVocabulary(model, lexicon, language)
        self._value_words = language.number_words | language.months

    def propose_edits(
        self, output: AcousticOutput, edits: Sequence[Edit], spoken_punctuation: bool
    ) -> list[Edit]:
        """Returns the reweighted `edits` and new edits, or only `edits` if `self.weight` is 0."""
        if not self.weight:
            return list(edits)
        texts = [normalize_word(word) for word in output.words]
        new_edits = self._generate_edits(output.words, texts, edits, spoken_punctuation)
        return [*self._reweight_edits(texts, edits), *new_edits]

    def _reweight_edits(self, texts: Sequence[str], edits: Sequence[Edit]) -> Iterator[Edit]:
        """Yields `edits` with the n-gram model's context log ratio added to each prior."""
        deltas = self._scorer.score_substitutions(texts, [(e.words, e.text) for e in edits])
        gains = [delta.context_log_ratio for delta in deltas]
        # Site usage must not decide between two drugs that both fit the audio.
        drug_gains: dict[range, list[float]] = defaultdict(list)
        for edit, gain in zip(edits, gains, strict=True):
            if self._has_drug(edit.text.split()):
                drug_gains[edit.words].append(gain)
        for edit, gain in zip(edits, gains, strict=True):
            old, new = slice_span(texts, edit.words), edit.text.split()
            if self._has_drug(old) or not self._value_words.isdisjoint([*old, *new]):
                gain = 0  # such an edit only sets a review flag, which the model must not suppress
            elif self._has_drug(new):
                gain = min(drug_gains[edit.words])
            if edit.source is CorrectionSource.KEYTERM:
                gain = max(gain, 0)  # a keyterm may be newer than the training notes
            yield replace(edit, prior_log_ratio=edit.prior_log_ratio + self.weight * gain)

    def _generate_edits(
        self, words: Sequence[Word], texts: list[str], edits: Sequence[Edit], is_spoken: bool
    ) -> Iterator[Edit]:
        existing = {(edit.words, edit.text) for edit in edits}
        # A misspelled drug keeps its review flag instead of becoming a common word.
        drug_indexes = {i for e in edits if self._has_drug(e.text.split()) for i in e.words}
        oov_drugs = {i for i in drug_indexes if not self._lexicon.has_word(texts[i])}
        excluded, substitutions = () if is_spoken else self._language.punctuation, []
        for span in self._find_uncertain_spans(words, texts):
            include_common = oov_drugs.isdisjoint(span)
            for new in self._vocabulary.find_replacements(slice_span(texts, span), include_common):
                if (span, new) not in existing and new not in excluded:
                    substitutions.append((span, new))
        by_span: dict[range, list[Edit]] = defaultdict(list)
        deltas = self._scorer.score_substitutions(texts, substitutions)
        for (span, new), delta in zip(substitutions, deltas, strict=True):
            confidence = sum(words[i].confidence for i in span if self._lexicon.has_word(texts[i]))
            gain = delta.context_log_ratio + min(delta.unigram_log_ratio, MAX_UNIGRAM_LOG_RATIO)
            if (log_ratio := self.weight * gain - confidence) > 0:
                by_span[span].append(Edit(span, new, CorrectionSource.LANGUAGE_MODEL, log_ratio))
        for candidates in by_span.values():
            yield from sorted(candidates, key=lambda e: -e.prior_log_ratio)[:MAX_EDITS_PER_SPAN]

    def _find_uncertain_spans(self, words: Sequence[Word], texts: list[str]) -> Iterator[range]:
        protected = {i for i in range(len(words)) if self._is_protected_word(texts, i)}
        uncertain = {i for i, word in enumerate(words) if word.confidence < HIGH_CONFIDENCE}
        uncertain |= {i for i, text in enumerate(texts) if not self._lexicon.has_word(text)}
        spans = iter_spans(len(words), MAX_SPAN_WORDS)
        return (span for span in spans if protected.isdisjoint(span) and uncertain & set(span))

    def _is_protected_word(self, texts: Sequence[str], index: int) -> bool:
        """Returns whether `texts[index]` is a number, month, drug, name or spelled letter."""
        word, previous = texts[index], texts[index - 1] if index else ""
        is_value = word in self._value_words or any(map(str.isdigit, word))
        if is_value or self._lexicon.get_drug(word) or previous in self._language.titles:
            return True
        neighbors = [previous, *texts[index + 1 : index + 2]]
        is_letter = previous in self._language.cues["lettered"] or 1 in map(len, neighbors)
        return len(word) == 1 and (is_letter or word not in self._language.cues["article"])

    def _has_drug(self, words: Sequence[str]) -> bool:
        return any(map(self._lexicon.get_drug, words))


def read_site_models(path: Path | None) -> dict[str, NgramModel]:
    """Returns the n-gram models in the file or directory `path` by language, or {} for None.

    Raises ModelError if `path` has an invalid model, no model, or two models for one language.
    """
    if path is None:
        return {}
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    models = {model.language: model for model in map(read_model, files)}
    if not files or len(models) < len(files):
        raise ModelError(f"{path} must contain language models, with at most one per language")
    return models
