"""Trains the spoken-punctuation classifier, and reports cross-validated precision and recall.

usage: python scripts/punctuation_model/train.py CORPORA

CORPORA contains aci-bench/*.csv, mts-dialog/*.csv, bc5cdr/*.tsv and psytar/*.txt.
The text is verbalized. Each symbol is a positive example, and each occurrence of its name as a
word is a negative one. Requires scikit-learn.
"""

import csv
import itertools
import json
import random
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from stapes.formatter.punctuation.classifier import extract_features
from stapes.language import load_language
from stapes.language.data_files import DATA_DIRECTORY
from stapes.language.spoken_form import verbalize_text

ENGLISH = load_language("en")
SYMBOL_NAMES = {
    ".": ["period"] * 4 + ["full stop"],
    ",": ["comma"],
    ":": ["colon"],
    ";": ["semicolon"],
    "?": ["question mark"],
    "/": ["slash"],
    "-": ["hyphen"],
    "—": ["dash"],
    '"': ["quote"],
    "↵": ["new line"] * 3 + ["next line"],
    "¶": ["new paragraph"] * 3 + ["next paragraph"],
}
PHRASES = {name for names in SYMBOL_NAMES.values() for name in names}
# Negative examples are rare, so nouns that occur in the same contexts supply more.
SURROGATE_NOUNS = {
    "period": "interval episode phase cycle duration",
    "colon": "stomach liver bladder rectum esophagus pancreas",
}
PHRASE_BY_SURROGATE = {
    noun: phrase for phrase, nouns in SURROGATE_NOUNS.items() for noun in nouns.split()
}
TOKEN_PATTERN = re.compile(
    rf"\b(?:{'|'.join(sorted(PHRASES))})\b|[a-z']+|[{re.escape(''.join(SYMBOL_NAMES))}]"
)
FOLD_COUNT = 5
SENTENCES_PER_TEMPLATE = 160
MAX_EXAMPLES_PER_CLASS = 12_000
MIN_FEATURE_COUNT = 3
MIN_WEIGHT = 0.1
UNKNOWN_TOKEN = "xxx"


@dataclass(frozen=True)
class Example:
    phrase: str
    before: tuple[str, ...]
    after: tuple[str, ...]
    is_punctuation: bool
    source: str  # "corpus", "template" or "surrogate"
    fold: int


def iter_corpus_texts(corpus_directory: Path) -> Iterator[str]:
    for pattern, column in (("aci-bench/*.csv", "note"), ("mts-dialog/*.csv", "section_text")):
        for path in sorted(corpus_directory.glob(pattern)):
            with path.open(encoding="utf-8", newline="") as file:
                for row in csv.DictReader(file):
                    # Dialogue punctuation is not dictated, so keep only the negative examples.
                    sentences = re.split(r"[.?\n]", row["dialogue"])
                    matches = [part for part in sentences if re.search(r"\b(period|colon)\b", part)]
                    yield ". ".join([row[column].rstrip(". \n"), *matches]) + "."
    for path in sorted(
        [*corpus_directory.glob("bc5cdr/*.tsv"), *corpus_directory.glob("psytar/*.txt")]
    ):
        for block in path.read_text(encoding="utf-8").split("\n\n"):
            text = " ".join(row.split()[0] for row in block.splitlines() if row.strip())
            # These corpora are tokenized and not dictated, so keep only negative examples.
            if re.search(r"\b(period|colon)\b", text):
                yield text.replace(" - ", " ").replace(" . ", " ")


def iter_template_texts(rng: random.Random) -> Iterator[tuple[str, str]]:
    """Yields (template, text) for up to `SENTENCES_PER_TEMPLATE` expansions of each template."""
    lines = Path(__file__).with_name("sentences.txt").read_text(encoding="utf-8").splitlines()
    for line in lines:
        if not line.startswith("#"):
            choices = [part.split("|") for part in re.split(r"[{}]", line)]
            texts = ["".join(parts) for parts in itertools.product(*choices)]
            for text in rng.sample(texts, min(len(texts), SENTENCES_PER_TEMPLATE)):
                yield line, text


def tokenize_text(text: str) -> list[str]:
    """Returns the words and symbols of the verbalized `text`; each of `PHRASES` is one token."""
    text = verbalize_text(text, ENGLISH).strip()
    text = re.sub(r"\s*\n\s*\n\s*", " ¶ ", text).replace("\n", " ↵ ")
    text = re.sub(r"\s-+\s", " — ", text)
    return TOKEN_PATTERN.findall(text)


def iter_examples(text: str, source_type: str, fold: int, rng: random.Random) -> Iterator[Example]:
    tokens = tokenize_text(text)
    spoken_tokens = [
        rng.choice(SYMBOL_NAMES[token]) if token in SYMBOL_NAMES else token for token in tokens
    ]
    for index, token in enumerate(tokens):
        if token not in SYMBOL_NAMES and token not in PHRASES and token not in PHRASE_BY_SURROGATE:
            continue
        if token == '"' and tokens[:index].count(token) % 2:
            continue  # the formatter needs no model to close a quotation
        context = tokens[max(index - 4, 0) : index]
        before = [
            ENGLISH.punctuation[SYMBOL_NAMES[t][0]] if t in SYMBOL_NAMES else t.split()[-1]
            for t in context
        ]
        after = " ".join(spoken_tokens[index + 1 : index + 3]).split()
        # Speakers pause, and so end an utterance, mostly after a sentence.
        if rng.random() < (0.5 if token in ".?↵¶" else 0.15 if token in SYMBOL_NAMES else 0.05):
            after = []
        if before and before[-1] in ".?\n\n" and rng.random() < 0.2:
            before = []
        if token in PHRASE_BY_SURROGATE:
            if before and ENGLISH.word_classes.get(before[-1]) in ("article", "possessive"):
                yield Example(
                    PHRASE_BY_SURROGATE[token],
                    tuple(before),
                    tuple(after),
                    False,
                    "surrogate",
                    fold,
                )
        elif before or after:
            yield Example(
                spoken_tokens[index],
                tuple(before),
                tuple(after),
                token in SYMBOL_NAMES,
                source_type,
                fold,
            )


def collect_examples(corpus_directory: Path, rng: random.Random) -> list[Example]:
    """Returns shuffled corpus and template examples, at most `MAX_EXAMPLES_PER_CLASS` per class."""
    texts = [(text, text, "corpus") for text in iter_corpus_texts(corpus_directory)]
    texts += [(template, text, "template") for template, text in iter_template_texts(rng)]
    examples = [
        example
        for group, text, source in texts
        for example in iter_examples(text, source, zlib.crc32(group.encode()) % FOLD_COUNT, rng)
    ]
    rng.shuffle(examples)
    counts: Counter[tuple[str, str, bool]] = Counter()
    sample = []
    for example in examples:
        counts[key := (example.phrase, example.source, example.is_punctuation)] += 1
        if counts[key] <= MAX_EXAMPLES_PER_CLASS:
            sample.append(example)
    return sample


def mask_long_words(example: Example, rng: random.Random) -> Example:
    """Returns `example` with each context word of over 6 letters masked with probability 0.5."""

    def mask_words(words: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(
            UNKNOWN_TOKEN if len(word) > 6 and word not in PHRASES and rng.random() < 0.5 else word
            for word in words
        )

    before, after = mask_words(example.before), mask_words(example.after)
    return Example(
        example.phrase, before, after, example.is_punctuation, example.source, example.fold
    )


def extract_example_features(example: Example) -> list[str]:
    return extract_features(example.phrase, example.before, example.after, ENGLISH)


def train_weights(examples: list[Example], rng: random.Random) -> dict[str, float]:
    examples = examples + [mask_long_words(example, rng) for example in examples[::4]]
    rows = [
        {name: 1 for name in extract_example_features(e) if UNKNOWN_TOKEN not in name}
        for e in examples
    ]
    feature_counts = Counter(name for row in rows for name in row)
    rows = [{name: 1 for name in row if feature_counts[name] >= MIN_FEATURE_COUNT} for row in rows]
    vectorizer = DictVectorizer()
    matrix = vectorizer.fit_transform(rows)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    model = LogisticRegression(C=1.0, solver="liblinear", fit_intercept=False, random_state=0)
    # Negative examples from the corpora are rare, so they are upweighted.
    sample_weights = [
        3.0 if e.source == "corpus" and not e.is_punctuation else 1.0 for e in examples
    ]
    model.fit(matrix, [e.is_punctuation for e in examples], sample_weight=sample_weights)
    return {
        name: round(float(weight), 2)
        for name, weight in zip(vectorizer.feature_names_, model.coef_[0], strict=True)
        if abs(weight) >= MIN_WEIGHT or name in PHRASES
    }


def print_cross_validation_metrics(examples: list[Example], rng: random.Random) -> None:
    counts: Counter[tuple[str, bool, bool]] = Counter()
    for fold in range(FOLD_COUNT):
        weights = train_weights([e for e in examples if e.fold != fold], rng)
        for example in (e for e in examples if e.fold == fold):
            features = extract_example_features(example)
            prediction = sum(weights.get(name, 0.0) for name in features) > 0
            counts[example.source, example.is_punctuation, prediction] += 1
    for source, label in itertools.product(("corpus", "template"), (True, False)):
        correct = counts[source, label, label]
        actual = correct + counts[source, label, not label]
        predicted = correct + counts[source, not label, label]
        class_name = "punctuation" if label else "word"
        precision, recall = correct / predicted, correct / actual
        print(f"{source} {class_name}: n={actual} P={precision:.2%} R={recall:.2%}")


def main() -> None:
    rng = random.Random(0)
    examples = collect_examples(Path(sys.argv[1]), rng)
    print_cross_validation_metrics(examples, rng)
    weights = json.dumps(train_weights(examples, rng), ensure_ascii=False, separators=(",", ":"))
    (DATA_DIRECTORY / "en/punctuation_weights.json").write_text(weights + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
