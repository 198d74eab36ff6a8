"""Measures whether a small fine-tune improves the recall of rare terms in an unseen voice.

    python -m loadtests.accuracy.finetuning GENERAL_MANIFEST DIRECTORY

Training uses dictations in two of `TRAINING_VOICES`, and `TERMS` in all three. `SENTENCES`,
`TEST_VOICE` and a subset of GENERAL_MANIFEST are held out from training and validation.
"""

import argparse
import json
import subprocess
from pathlib import Path

import soundfile

from loadtests.harness.server import STAPES_EXECUTABLE
from loadtests.synthesis.synthesize import (
    TTS_SAMPLE_RATE,
    build_manifest_row,
    split_spoken_phrases,
    synthesize_speech,
)

TRAINING_VOICES = [f"en_US-{name}-medium" for name in ("kristin", "bryce", "norman")]
TEST_VOICE = "en_US-john-medium"
TERMS = [
    *("tirzepatide", "teplizumab", "lecanemab", "finerenone", "mavacamten", "deucravacitinib"),
    *("vonoprazan", "sotatercept"),
]
SENTENCES = (
    "She started [{}] last spring and feels better.",
    "The pharmacy could not supply [{}] this week.",
    "Please stop [{}] before the operation.",
)


def synthesize_dataset(output_directory: Path, scripts: list[str], voices: list[str]) -> Path:
    manifest = output_directory / "manifest.jsonl"
    if not manifest.exists():
        output_directory.mkdir(parents=True, exist_ok=True)
        rows = []
        for index, script in enumerate(scripts):
            voice, file = voices[index % len(voices)], f"{index}.flac"
            audio = synthesize_speech(voice, split_spoken_phrases(script, "en"), 0.3)
            soundfile.write(output_directory / file, audio, TTS_SAMPLE_RATE)
            rows.append(build_manifest_row(file, voice, script, "en"))
        manifest.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return manifest


def split_manifest(manifest_path: Path, output_directory: Path) -> list[Path]:
    """Writes a rehearsal and a disjoint test subset of `manifest_path`, and returns their paths."""
    rows = [json.loads(line) for line in manifest_path.read_text().splitlines()]
    rows = [row | {"audio": str(manifest_path.resolve().parent / row["audio"])} for row in rows]
    files = [output_directory / "general-check.jsonl", output_directory / "general-test.jsonl"]
    for file, part in zip(files, (rows[::3], rows[1::6]), strict=True):
        output_rows = (row | {"spoken": row["text"]} for row in part)
        file.write_text("".join(json.dumps(row) + "\n" for row in output_rows))
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("general", type=Path)
    parser.add_argument("directory", type=Path)
    args = parser.parse_args()
    directory, model_directory = args.directory, args.directory / "model"

    dictations = (Path(__file__).parents[1] / "datasets" / "tuning.txt").read_text().splitlines()
    site_manifest = synthesize_dataset(directory / "site", dictations[:5], TRAINING_VOICES[:2])
    scripts = [sentence.format(term) for term in TERMS for sentence in SENTENCES]
    test_manifest = synthesize_dataset(directory / "test", scripts, [TEST_VOICE])
    rehearsal_manifest, general_test_manifest = split_manifest(args.general, directory)
    (directory / "terms.txt").write_text("\n".join(TERMS))
    if not model_directory.exists():
        voices = [part for voice in TRAINING_VOICES for part in ("--voice", voice)]
        options = ["--general", rehearsal_manifest, "--terms", directory / "terms.txt", *voices]
        subprocess.run(
            [
                STAPES_EXECUTABLE,
                "adapt",
                "finetune",
                site_manifest,
                "--out",
                model_directory,
                *options,
            ],
            check=True,
        )
    for manifest in (test_manifest, general_test_manifest):
        for model in ([], ["--model", model_directory]):
            print(f"\n{manifest}, {'fine-tuned' if model else 'base'}", flush=True)
            subprocess.run(
                [STAPES_EXECUTABLE, "eval", manifest, "--no-similarity", *model], check=True
            )


if __name__ == "__main__":
    main()
