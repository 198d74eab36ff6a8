"""Reads BC5CDR and PsyTAR, and scores entities against them as multisets of (text, type) pairs."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from stapes.v1.clinical_pb2 import Entity

EntityCounts = Counter[tuple[str, str]]


@dataclass(frozen=True)
class Corpus:
    name: str
    tuning: str  # the file that the rules were developed on
    held_out: str
    reference_labels: dict[str, str]  # from a corpus label to the scored label
    predicted_labels: dict[str, str]  # from a Stapes entity type to the scored label


# BC5CDR's "Disease" includes signs, symptoms and drug reactions, so four entity types map to it.
PROBLEM_TYPES = ("DISEASE", "SYMPTOM", "FINDING", "ADVERSE_REACTION")
BC5CDR = Corpus(
    "BC5CDR", "bc5cdr/train.tsv", "bc5cdr/devel.tsv",
    {"Chemical": "drug", "Disease": "problem"},
    {"DRUG": "drug", **dict.fromkeys(PROBLEM_TYPES, "problem")},
)  # fmt: skip
# A withdrawal symptom is a reaction to a drug. The other labels are what the drug was taken for.
PSYTAR = Corpus(
    "PsyTAR", "psytar/train.txt", "psytar/dev.txt",
    {"ADR": "reaction", "WD": "reaction"},
    {"ADVERSE_REACTION": "reaction"},
)  # fmt: skip


@dataclass(frozen=True)
class AnnotatedText:
    text: str
    spans: list[tuple[str, str]]  # text and label


def read_sentences(path: Path) -> list[AnnotatedText]:
    """Returns the annotated sentences in `path`, which has one token and its IOB tag per line."""
    rows = (line.split("\t") for line in path.read_text(encoding="utf-8").splitlines())
    groups = groupby(rows, lambda row: len(row) > 1)
    return [_parse_sentence(list(group)) for has_tags, group in groups if has_tags]


def group_sentences(sentences: Sequence[AnnotatedText], group_size: int) -> list[AnnotatedText]:
    """Returns `sentences` joined into texts of up to `group_size` consecutive sentences."""
    # The corpus files mark no document boundaries.
    groups = (
        sentences[start : start + group_size] for start in range(0, len(sentences), group_size)
    )
    return [
        AnnotatedText("\n".join(p.text for p in group), [s for p in group for s in p.spans])
        for group in groups
    ]


def count_expected_entities(annotated_text: AnnotatedText, corpus: Corpus) -> EntityCounts:
    return Counter(
        (_normalize_mention(span), corpus.reference_labels[label])
        for span, label in annotated_text.spans
        if label in corpus.reference_labels
    )


def count_predicted_entities(
    entities: Iterable[Entity], corpus: Corpus, use_canonical_names: bool = False
) -> EntityCounts:
    """Returns the counts of `entities` by (normalized mention, `corpus` label).

    If `use_canonical_names`, an approximate match counts under its canonical name.
    """
    return Counter(
        (
            _normalize_mention(
                e.name if use_canonical_names and e.approximate and e.name else e.text
            ),
            corpus.predicted_labels[e.type],
        )
        for e in entities
        if e.type in corpus.predicted_labels
    )


def compute_precision_recall_f1(
    count_pairs: Iterable[tuple[EntityCounts, EntityCounts]], entity_label: str = ""
) -> tuple[float, float, float]:
    """Returns the precision, recall and F1 of the (expected, predicted) `count_pairs`.

    If `entity_label` is not empty, only the entities with that label are counted.
    """
    match_count = predicted_count = expected_count = 0
    for pair in count_pairs:
        expected, predicted = (
            Counter({k: n for k, n in counts.items() if entity_label in k[1]}) for counts in pair
        )
        match_count += (expected & predicted).total()
        predicted_count += predicted.total()
        expected_count += expected.total()
    precision, recall = match_count / max(1, predicted_count), match_count / max(1, expected_count)
    return precision, recall, 2 * match_count / max(1, predicted_count + expected_count)


def _parse_sentence(tagged_tokens: list[list[str]]) -> AnnotatedText:
    spans: list[tuple[str, str]] = []
    for token, tag in tagged_tokens:
        if tag.startswith("I-") and spans:
            spans[-1] = f"{spans[-1][0]} {token}", spans[-1][1]
        elif tag != "O":
            spans.append((token, tag[2:]))
    return AnnotatedText(" ".join(token for token, _ in tagged_tokens), spans)


def _normalize_mention(text: str) -> str:
    """Returns `text` in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", text.lower())
