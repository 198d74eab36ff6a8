"""Evaluates a site n-gram model on synthesized speech of held-out notes.

python -m loadtests.accuracy.language_model CORPORA OUT [MANIFEST...]

CORPORA contains aci-bench/ and mts-dialog/. The model is built from their training notes. Sentences
of their validation notes are synthesized into OUT, once. Half of the notes tune the weight. The
other half, and any further manifests, are scored with and without the model.
"""

import argparse
import json
import random
import re
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import onnxruntime
import soundfile

from loadtests.synthesis.synthesize import TTS_SAMPLE_RATE, TTS_VOICES, synthesize_speech
from stapes.cli.adapt.lm_tuning import evaluate_weights
from stapes.evaluation import Rate, read_manifest
from stapes.language import load_language
from stapes.language.spoken_form import verbalize_words
from stapes.rescoring.ngram.model import NgramModel
from stapes.training.ngram.corpus import read_notes
from stapes.training.ngram.estimation import build_model
from stapes.training.ngram.tuning import CANDIDATE_WEIGHTS, select_best_weight

TRAINING_FILES = ("aci-bench/train.csv", "mts-dialog/MTS-Dialog-TrainingSet.csv")
VALIDATION_FILES = ("aci-bench/valid.csv", "mts-dialog/MTS-Dialog-ValidationSet.csv")
SECONDS_PER_SET = 480
SENTENCE_LENGTH_RANGE = range(8, 26)
ENGLISH = load_language("en")


def extract_sentences(notes: list[str]) -> list[str]:
    parts = (p.strip() for note in notes for p in re.split(r"(?<=[a-z]{3}\.)\s+|\n", note))
    sentences = (part for part in parts if re.fullmatch(r"[A-Z][\w ,.'%-]+\.", part))
    return list(
        dict.fromkeys(
            " ".join(s.split()) for s in sentences if len(s.split()) in SENTENCE_LENGTH_RANGE
        )
    )


def synthesize_dataset(texts: list[str], output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    random.Random(0).shuffle(texts)
    rows, seconds = [], 0.0
    for index, (text, voice) in enumerate(zip(texts, cycle(TTS_VOICES["en"]))):
        spoken_words = verbalize_words(text, ENGLISH)
        acronyms = {word.lower(): word for word in re.findall(r"\b[A-Z]{2,5}\b", text)}
        audio = synthesize_speech(
            voice, [" ".join(acronyms.get(word, word) for word in spoken_words)], pause_seconds=0.5
        )
        soundfile.write(output_directory / f"{index}.flac", audio, TTS_SAMPLE_RATE)
        rows.append({"audio": f"{index}.flac", "text": text, "spoken": " ".join(spoken_words)})
        if (seconds := seconds + len(audio) / TTS_SAMPLE_RATE) >= SECONDS_PER_SET:
            break
    (output_directory / "manifest.jsonl").write_text(
        "".join(json.dumps(row) + "\n" for row in rows)
    )


def synthesize_tuning_and_test_sets(corpora_directory: Path, output_directory: Path) -> None:
    """Writes a tuning and a test set to `output_directory`, unless they exist.

    Each uses half of the validation notes in `corpora_directory`, without the sentences that occur
    in the training notes.
    """
    seen = set(
        extract_sentences(list(read_notes([corpora_directory / name for name in TRAINING_FILES])))
    )
    notes = list(read_notes([corpora_directory / name for name in VALIDATION_FILES]))
    for name, half in (("tuning", notes[::2]), ("test", notes[1::2])):
        if not (output_directory / name / "manifest.jsonl").exists():
            synthesize_dataset(
                [text for text in extract_sentences(half) if text not in seen],
                output_directory / name,
            )
        seen.update(extract_sentences(half))


def compare_weights(
    model: NgramModel, manifest_path: Path, weights: Sequence[float]
) -> dict[float, Rate]:
    reports = evaluate_weights(model, read_manifest(manifest_path), weights)
    print(manifest_path)
    for weight, report in reports.items():
        rates = {
            "WER": report.wer,
            "R_med": report.medical_recall,
            "P_med": report.medical_precision,
        }
        cells = (f"{n} {r.percent:.1f} ({r.count}/{r.total})" for n, r in rates.items() if r)
        print(f"  weight {weight:<4g}", *cells, sep="  ", flush=True)
    return {weight: report.wer for weight, report in reports.items() if report.wer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("manifests", type=Path, nargs="*")
    args = parser.parse_args()

    onnxruntime.disable_telemetry_events()
    synthesize_tuning_and_test_sets(args.corpora, args.out)
    model = build_model(read_notes([args.corpora / name for name in TRAINING_FILES]), 5, ENGLISH)
    weight = select_best_weight(
        compare_weights(model, args.out / "tuning/manifest.jsonl", CANDIDATE_WEIGHTS)
    )
    for manifest in (args.out / "test/manifest.jsonl", *args.manifests):
        compare_weights(model, manifest, sorted({0, model.weight, weight}))


if __name__ == "__main__":
    main()
