"""Measures entity F1 on clean text and on noisy transcripts, and the extraction time."""

import argparse
import asyncio
import csv
import time
from pathlib import Path

from loadtests.datasets.entity_corpora import (
    BC5CDR,
    PSYTAR,
    AnnotatedText,
    Corpus,
    EntityCounts,
    compute_precision_recall_f1,
    count_expected_entities,
    count_predicted_entities,
    group_sentences,
    read_sentences,
)
from stapes.notes.service import NotesService
from stapes.runtime.settings import Settings
from stapes.v1.clinical_pb2 import Entity, EntityConfig
from stapes.v1.notes_pb2 import ExtractEntitiesRequest, Source

SENTENCES_PER_TEXT = 10  # about the length of an abstract or a long review
WORDS_PER_MINUTE = 150
SERVICE = NotesService(Settings())
RUNNER = asyncio.Runner()


def extract_entities(source: Source, main_speaker: bool = False) -> list[Entity]:
    request = ExtractEntitiesRequest(source=source, config=EntityConfig(main_speaker=main_speaker))
    return list(RUNNER.run(SERVICE.extract_entities(request)).entities)


def print_scores(title: str, count_pairs: list, entity_label: str = "") -> None:
    precision, recall, f1 = compute_precision_recall_f1(count_pairs, entity_label)
    print(f"{title:52} P {precision:.3f} R {recall:.3f} F1 {f1:.3f}")


def extract_and_count_entities(annotated_text: AnnotatedText, corpus: Corpus) -> EntityCounts:
    return count_predicted_entities(extract_entities(Source(text=annotated_text.text)), corpus)


def evaluate_clean_text(data_directory: Path, corpus: Corpus, split_name: str) -> None:
    sentences = read_sentences(data_directory / "text" / getattr(corpus, split_name))
    for sentence_count in (SENTENCES_PER_TEXT, 1):
        pairs = [
            (count_expected_entities(text, corpus), extract_and_count_entities(text, corpus))
            for text in group_sentences(sentences, sentence_count)
        ]
        print_scores(f"{corpus.name}, {split_name}, {sentence_count} sentences at once", pairs)
        if corpus is BC5CDR and sentence_count > 1:
            for label in sorted(set(corpus.predicted_labels.values())):
                print_scores(f"  {label}", pairs, label)


def evaluate_noisy_transcripts(
    data_directory: Path, corpus: Corpus, split_name: str, text_count: int, cache_directory: Path
) -> None:
    from loadtests.synthesis.noise import TranscriptCache  # requires the `training` extra

    all_texts = group_sentences(
        read_sentences(data_directory / "text" / getattr(corpus, split_name)), SENTENCES_PER_TEXT
    )
    texts: list[AnnotatedText] = all_texts[:: len(all_texts) // text_count][:text_count]
    cache = TranscriptCache(cache_directory, data_directory / "noise")
    expected = [count_expected_entities(text, corpus) for text in texts]
    mention_count = sum(counts.total() for counts in expected)
    print(f"{corpus.name}, {split_name}: {text_count} texts, {mention_count} mentions")
    predicted = [extract_and_count_entities(text, corpus) for text in texts]
    print_scores("  clean text", list(zip(expected, predicted, strict=True)))
    for name, is_noisy, is_corrected, main_speaker in (
        ("spoken in quiet, with correction", False, True, False),
        ("noisy", True, False, False),
        ("noisy, with correction", True, True, False),
        ("noisy, with correction and the main speaker only", True, True, True),
    ):
        predicted = []
        for index, text in enumerate(texts):
            clip_name = f"{corpus.name}-{split_name}-{text_count}-{index}"
            transcript = cache.get_or_create_transcript(
                clip_name, text.text, index / max(1, text_count - 1), is_noisy, is_corrected
            )
            extracted = extract_entities(Source(transcript=transcript), main_speaker)
            predicted.append(
                count_predicted_entities(extracted, corpus, use_canonical_names=is_corrected)
            )
        print_scores(f"  {name}", list(zip(expected, predicted, strict=True)))


def measure_extraction_time(data_directory: Path) -> None:
    with (data_directory / "text/aci-bench/train.csv").open(encoding="utf-8", newline="") as file:
        words = "\n".join(row["dialogue"] for row in csv.DictReader(file)).split(" ")
    word_indexes = [index for index, word in enumerate(words) if word.isalnum()]
    extract_entities(
        Source(text=" ".join(words[-2000:]))
    )  # loads the terms and compiles the patterns
    for minutes in (10, 60, 240):
        source = Source(text=" ".join(words[: word_indexes[minutes * WORDS_PER_MINUTE]]))
        start_time, cpu = time.perf_counter(), time.process_time()
        extract_entities(source)
        seconds, cpu = time.perf_counter() - start_time, time.process_time() - cpu
        print(f"{minutes:4} minutes: {seconds:.3f} s, {cpu:.3f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="contains text/bc5cdr, text/psytar, text/aci-bench and noise"
    )
    parser.add_argument("what", choices=["clean", "noisy", "speed"])
    parser.add_argument("--part", choices=["held_out", "tuning"], default="held_out")
    parser.add_argument(
        "--texts", type=int, nargs=2, default=[4, 8], help="texts to synthesize per corpus"
    )
    parser.add_argument(
        "--keep",
        type=Path,
        default=Path("build/noisy"),
        help="cache directory for audio and transcripts",
    )
    args = parser.parse_args()
    if args.what == "speed":
        measure_extraction_time(args.data)
        return
    for corpus, count in zip((BC5CDR, PSYTAR), args.texts, strict=True):
        if args.what == "clean":
            evaluate_clean_text(args.data, corpus, args.part)
        else:
            evaluate_noisy_transcripts(args.data, corpus, args.part, count, args.keep)


if __name__ == "__main__":
    main()
