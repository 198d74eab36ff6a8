"""Defines the text metrics of docs/benchmarks.md, keyed by their field name in `Report`."""

from dataclasses import dataclass

import numpy as np
from sacrebleu.metrics.bleu import BLEU

from stapes.evaluation.rates import Counts, Formula, compute_mean, compute_percent

BLEU_MAX_ORDER = 4
_BLEU = BLEU(tokenize="none", force=True)  # the words are already split, as for WER


@dataclass(frozen=True, slots=True)
class Metric:
    label: str
    formula: Formula = compute_percent
    lower_is_better: bool = False
    decimals: int = 1
    unit: str = "%"

    def format_value(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}.{self.decimals}f}"


def count_bleu_ngrams(reference: list[str], hypothesis: list[str]) -> tuple[int, ...]:
    """Returns matching, then total n-gram counts for n = 1 to 4, then the two word counts."""
    result = _BLEU.corpus_score([" ".join(hypothesis)], [[" ".join(reference)]])
    return *result.counts, *result.totals, result.sys_len, result.ref_len


def compute_bleu(counts: Counts) -> float:
    *ngram_counts, hypothesis_length, reference_length = map(int, counts)
    if not reference_length:
        return np.nan
    matches, totals = ngram_counts[:BLEU_MAX_ORDER], ngram_counts[BLEU_MAX_ORDER:]
    # With the effective order, a clip of under four words can score above 0.
    return BLEU.compute_bleu(
        matches, totals, hypothesis_length, reference_length, "exp", effective_order=True
    ).score


METRICS = {
    "wer": Metric("WER", lower_is_better=True),
    "cer": Metric("CER", lower_is_better=True),
    "bleu": Metric("BLEU", compute_bleu, unit=""),
    "similarity": Metric("similarity", compute_mean, decimals=3, unit=""),
    "medical_recall": Metric("R_med"),
    "medical_precision": Metric("P_med"),
    "formatted_recall": Metric("R_fmt"),
    "punctuation_recall": Metric("R_punct"),
    "punctuation_precision": Metric("P_punct"),
    "number_errors": Metric("number errors", lower_is_better=True),
}
