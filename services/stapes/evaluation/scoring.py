"""Computes the metric counts of each clip, and pools them into a report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from bewer import Dataset, Vocabulary
from rapidfuzz.distance import Levenshtein

from stapes.audio.manifest import Clip
from stapes.evaluation import normalizers
from stapes.evaluation.conventions import get_base_language
from stapes.evaluation.exact_match import (
    count_number_errors,
    count_punctuation_matches,
    tokenize_text,
)
from stapes.evaluation.metrics import METRICS, count_bleu_ngrams
from stapes.evaluation.rates import Counts, Estimate, Rate, compute_estimate, compute_pooled_rate

if TYPE_CHECKING:
    from stapes.evaluation.similarity import Embedder

NON_RATE_METRICS = ("bleu", "similarity")  # the other metrics are rates


@dataclass(frozen=True, slots=True)
class Report:
    """Scores pooled over all clips. A field is None if its metric applies to no clip."""

    speech_clips: int
    wer: Rate | None
    cer: Rate | None
    bleu: Estimate | None
    similarity: Estimate | None
    medical_recall: Rate | None
    medical_precision: Rate | None
    formatted_recall: Rate | None
    punctuation_recall: Rate | None
    punctuation_precision: Rate | None
    number_errors: Rate | None
    noise_clips: int
    invented_words: int  # tokens hallucinated for the clips without speech


@dataclass(frozen=True, slots=True)
class ScoredClip:
    """A clip and its hypothesis, with their normalized words and the counts of each metric."""

    clip: Clip
    hypothesis: str
    reference_words: list[str]
    hypothesis_words: list[str]
    counts: dict[str, tuple[float, ...]]  # by metric; empty for a clip without speech


def score(
    clips: Sequence[Clip],
    hypotheses: Sequence[str],
    *,
    normalize: bool = False,
    embedder: "Embedder | None" = None,
) -> Report:
    """Returns the scores of `hypotheses` against `clips`, both normalized if `normalize`."""
    return build_report(score_clips(clips, hypotheses, normalize=normalize, embedder=embedder))


def score_clips(
    clips: Sequence[Clip],
    hypotheses: Sequence[str],
    *,
    normalize: bool = False,
    embedder: "Embedder | None" = None,
) -> list[ScoredClip]:
    pairs = list(zip(clips, hypotheses, strict=True))
    scored = [ScoredClip(clip, text, [], tokenize_text(text), {}) for clip, text in pairs]
    indexes_by_language: dict[str, list[int]] = {}
    for index, clip in enumerate(clips):
        if tokenize_text(clip.text):
            indexes_by_language.setdefault(get_base_language(clip.language), []).append(index)
    for language, indexes in indexes_by_language.items():
        group = [_normalize_clip(*pairs[index]) if normalize else pairs[index] for index in indexes]
        for index, item in zip(indexes, _score_words(group, language), strict=True):
            counts = item.counts | _count_exact_matches(item, has_punctuation=not normalize)
            counts["similarity"] = _score_similarity(item, embedder)
            scored[index] = replace(item, counts=counts)
    return scored


def stack_counts(scored_clips: Sequence[ScoredClip], metric_name: str) -> Counts:
    """Returns the counts of `metric_name`, with one row per clip with speech."""
    return np.array([item.counts[metric_name] for item in scored_clips if item.counts], np.float64)


def build_report(scored_clips: Sequence[ScoredClip]) -> Report:
    noise = [item for item in scored_clips if not (item.counts or item.clip.rttm)]
    counts = {name: stack_counts(scored_clips, name) for name in METRICS}
    bleu, similarity = (compute_estimate(counts[n], METRICS[n].formula) for n in NON_RATE_METRICS)
    rates = {n: compute_pooled_rate(counts[n]) for n in METRICS if n not in NON_RATE_METRICS}
    return Report(
        speech_clips=sum(bool(item.counts) for item in scored_clips),
        noise_clips=len(noise),
        invented_words=sum(len(item.hypothesis_words) for item in noise),
        bleu=bleu,
        similarity=similarity,
        **rates,
    )


def _score_words(pairs: Sequence[tuple[Clip, str]], language: str) -> Iterator[ScoredClip]:
    dataset = _load_empty_dataset(is_english=language == "en").clone()
    for clip, hypothesis in pairs:
        dataset.add(clip.text, hypothesis)
    for field in ("medical_terms", "formatted"):
        terms = [term for clip, _ in pairs for term in getattr(clip, field)]
        dataset.add_vocabulary(Vocabulary(field).add_terms(terms))
    for (clip, hypothesis), example in zip(pairs, dataset.examples, strict=True):
        expected, actual = example.ref.tokens.normalized, example.hyp.tokens.normalized
        recall, precision = example.metrics.ktr, example.metrics.ktp(vocab="medical_terms")
        medical, formatted = recall(vocab="medical_terms"), recall(vocab="formatted")
        counts: dict[str, tuple[float, ...]] = {
            "wer": _count_edits(expected, actual),
            "cer": _count_edits(" ".join(expected), " ".join(actual)),
            "bleu": count_bleu_ngrams(expected, actual),
            "medical_recall": (medical.num_matches, medical.num_ref_terms),
            "medical_precision": (precision.num_matches, precision.num_matches + precision.num_fp),
            "formatted_recall": (formatted.num_matches, formatted.num_ref_terms),
        }
        yield ScoredClip(clip, hypothesis, expected, actual, counts)


def _count_edits(reference: Sequence[str], hypothesis: Sequence[str]) -> tuple[int, int]:
    return Levenshtein.distance(reference, hypothesis), len(reference)


def _count_exact_matches(
    scored_clip: ScoredClip, has_punctuation: bool
) -> dict[str, tuple[float, ...]]:
    texts = scored_clip.clip.text, scored_clip.hypothesis
    correct, expected, actual = count_punctuation_matches(*texts) if has_punctuation else (0, 0, 0)
    return {
        "punctuation_recall": (correct, expected),
        "punctuation_precision": (correct, actual),
        "number_errors": count_number_errors(*texts, scored_clip.clip.language),
    }


def _score_similarity(scored_clip: ScoredClip, embedder: "Embedder | None") -> tuple[float, int]:
    """Returns (cosine similarity, 1), or (0, 0) if `embedder` cannot score `scored_clip`."""
    language = scored_clip.clip.language
    if not (embedder and scored_clip.reference_words and embedder.supports_language(language)):
        return 0, 0
    reference = " ".join(scored_clip.reference_words)
    return embedder.compute_similarity(reference, " ".join(scored_clip.hypothesis_words)), 1


def _normalize_clip(clip: Clip, hypothesis: str) -> tuple[Clip, str]:
    """Returns `clip` and `hypothesis` normalized, without the formatted entities of `clip`."""
    text, hypothesis, *terms = (
        normalizers.normalize_text(text, clip.language)
        for text in (clip.text, hypothesis, *clip.medical_terms)
    )
    return replace(clip, text=text, medical_terms=tuple(terms), formatted=()), hypothesis


@cache
def _load_empty_dataset(is_english: bool) -> Dataset:
    """Returns an empty `Dataset`, whose clones share its config and normalization cache."""
    return Dataset(None if is_english else str(Path(__file__).with_name("accented.yml")))
