"""Measures the pipeline's WER on a speaker's held-out clips, by seconds of adaptation audio.

    python -m loadtests.accuracy.adaptation RESULTS.json synthetic
    python -m loadtests.accuracy.adaptation RESULTS.json doctor CONSULTATIONS_MANIFEST
    python -m loadtests.accuracy.adaptation RESULTS.json readers LIBRISPEECH_MANIFEST
    python -m loadtests.accuracy.adaptation RESULTS.json plot docs/speaker-adaptation.svg
    python -m loadtests.accuracy.adaptation RESULTS.json cost

Each command adds its results to RESULTS.json. The synthetic voice needs espeak-ng.
"""

import argparse
import json
import time
from collections import defaultdict
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np
from scipy import signal

from loadtests.harness.server import RAW_AUDIO, encode_pcm, load_audio
from loadtests.synthesis.synthesize import (
    render_written_text,
    split_spoken_phrases,
    synthesize_speech,
)
from stapes import evaluation
from stapes.app.embedded import EmbeddedClient
from stapes.app.pipeline import Pipeline
from stapes.client import DictationConfig
from stapes.core.acoustic import Adaptation, Clip
from stapes.core.transcript import SAMPLE_RATE, to_samples
from stapes.errors import InvalidInputError
from stapes.language import load_language
from stapes.models.acoustic.adaptation_file import encode_adaptation
from stapes.models.loader import load_model
from stapes.runtime.settings import Settings
from stapes.training.alignment.aligner import align_recording
from stapes.training.recordings import Recording
from stapes.training.speaker_adaptation import adapt_speaker

DATASETS_DIRECTORY = Path(__file__).parents[1] / "datasets"
PLOT_LABELS = {"synthetic": "espeak-ng, dictating", "doctor": "a doctor, in a consultation"}


@cache
def load_model_and_client():
    settings = Settings()
    model = load_model(settings.model, settings)
    return model, EmbeddedClient(Pipeline(settings, model))


def degrade_recordings(recordings: list[Recording], cutoff_hz: int) -> list[Recording]:
    """Returns `recordings` low-pass filtered at `cutoff_hz`, with white noise at 30 dB SNR."""
    low_pass = signal.butter(4, cutoff_hz, fs=SAMPLE_RATE, output="sos")
    rng = np.random.default_rng(0)
    filtered = [signal.sosfilt(low_pass, recording.audio) for recording in recordings]
    noisy = [audio + rng.normal(0, audio.std() * 10**-1.5, len(audio)) for audio in filtered]
    return [Recording(a.astype("f4"), r.text) for a, r in zip(noisy, recordings, strict=True)]


def take_recordings_by_duration(
    recordings: list[Recording], duration_seconds: float
) -> list[Recording]:
    """Returns the shortest prefix of `recordings` that lasts 90% of `duration_seconds` or more."""
    ends = np.cumsum([len(recording.audio) for recording in recordings])
    return recordings[: np.searchsorted(ends, to_samples(0.9 * duration_seconds)) + 1]


def count_word_errors(
    training_set: list[Recording], test_set: list[Recording], normalize: bool
) -> dict:
    """Returns the word error counts on `test_set` after adaptation on `training_set`.

    Uses the unadapted model if `training_set` is empty or the adaptation is rejected.
    """
    model, client = load_model_and_client()
    config = DictationConfig(raw_audio=RAW_AUDIO, recorded=True)
    rejection, start_time = "", time.process_time()
    try:
        if training_set:
            config.adaptation = encode_adaptation(adapt_speaker(model, training_set).adaptation)
    except InvalidInputError as error:
        rejection = str(error)
    fit_seconds = time.process_time() - start_time
    streams = (client.stream(config, [encode_pcm(recording.audio)]) for recording in test_set)
    texts = ["".join(response.segment.text for response in stream) for stream in streams]
    clips = [evaluation.Clip(Path(), recording.text) for recording in test_set]
    wer = evaluation.score(clips, texts, normalize=normalize).wer
    seconds = round(sum(len(recording.audio) for recording in training_set) / SAMPLE_RATE)
    row = {"seconds": seconds, "errors": wer.count, "words": wer.total}
    print(row, f"WER {wer.percent:.1f}%, fitted in {fit_seconds:.0f} CPU s", rejection, flush=True)
    return row | {"refused": bool(rejection)}


def evaluate_synthetic_voice(_: Path) -> list[dict]:
    def synthesize_recordings(script_filename: str, recording_count: int) -> list[Recording]:
        scripts = (
            (DATASETS_DIRECTORY / script_filename)
            .read_text(encoding="utf-8")
            .splitlines()[:recording_count]
        )
        recordings = [
            Recording(
                synthesize_speech("espeak:en-us", split_spoken_phrases(s, "en"), 0.5),
                render_written_text(s),
            )
            for s in scripts
        ]
        return degrade_recordings(recordings, 1000)

    training, test = (
        synthesize_recordings("tuning.txt", 24),
        synthesize_recordings("held_out.txt", 10),
    )
    return [
        count_word_errors(take_recordings_by_duration(training, s) if s else [], test, False)
        for s in (0, 30, 90, 420)
    ]


def evaluate_consultation_speaker(manifest_path: Path) -> list[dict]:
    """Returns the word error counts on the last third of a doctor's turns, per training duration.

    The turns are those of the first consultation in `manifest_path`.
    """
    clip = evaluation.read_manifest(manifest_path)[0]
    text = "\n".join(turn.text for turn in clip.turns if turn.speaker == "doctor")
    recording = Recording(load_audio(clip.audio), text)
    aligned_clips = align_recording(
        load_model_and_client()[0], recording, load_language("en")
    ).clips
    turns = degrade_recordings(aligned_clips, 600)
    training = take_recordings_by_duration(
        turns, sum(len(recording.audio) for recording in turns) / SAMPLE_RATE * 2 / 3 / 0.9
    )
    test = turns[len(training) :]
    return [
        count_word_errors(take_recordings_by_duration(training, s) if s else [], test, True)
        for s in (0, 33, 420)
    ]


def evaluate_librispeech_speakers(manifest_path: Path) -> list[dict]:
    """Returns the word error counts before and after adaptation on 30 s of each speaker.

    The counts are summed over the speakers in `manifest_path`.
    """
    by_speaker = defaultdict(list)
    for clip in evaluation.read_manifest(manifest_path):
        by_speaker[clip.speaker].append(Recording(load_audio(clip.audio), clip.text))
    before, after = [], []
    for recordings in by_speaker.values():
        training = take_recordings_by_duration(recordings, 30)
        before.append(count_word_errors([], recordings[len(training) :], True))
        after.append(count_word_errors(training, recordings[len(training) :], True))
    return [{key: sum(row[key] for row in rows) for key in rows[0]} for rows in (before, after)]


def measure_adaptation_overhead(_: Path) -> list[dict]:
    """Returns the median CPU seconds to transcribe one clip, with and without an adaptation."""
    model, _ = load_model_and_client()
    audio = load_audio(Path(__file__).parents[2] / "tests/fixtures/audio/plain.flac")
    weights = np.random.default_rng(0).normal(0, 0.01, model.adaptation_spec.shape).astype("f2")
    times = {None: [], Adaptation(model.adaptation_spec.fingerprint, weights): []}
    for adaptation in [*times] * 15:
        start_time = time.process_time()
        model.transcribe([Clip(audio, adaptation=adaptation)])
        times[adaptation].append(time.process_time() - start_time)
    base_seconds, adapted_seconds = map(median, times.values())
    return [
        {
            "without": base_seconds,
            "adapted": adapted_seconds,
            "ratio": adapted_seconds / base_seconds,
        }
    ]


def plot_wer_curves(rows_by_experiment: dict, output_path: Path) -> None:
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(6, 3.4), layout="constrained")
    for experiment, name in PLOT_LABELS.items():
        rows = rows_by_experiment[experiment]
        rates = [100 * row["errors"] / row["words"] for row in rows]
        axes.plot([row["seconds"] for row in rows], rates, "o-", label=name)
    axes.set(xlabel="seconds of adaptation audio", ylabel="WER on unseen clips, %", ylim=(0, None))
    axes.legend(title="through a muffled microphone")
    axes.grid(alpha=0.3)
    figure.savefig(output_path, metadata={"Date": None})


def main() -> None:
    experiments = {
        "synthetic": evaluate_synthetic_voice,
        "doctor": evaluate_consultation_speaker,
        "readers": evaluate_librispeech_speakers,
        "cost": measure_adaptation_overhead,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("part", choices=[*experiments, "plot"])
    parser.add_argument("path", type=Path, nargs="?")
    args = parser.parse_args()
    rows = None if args.part == "plot" else experiments[args.part](args.path)
    results = json.loads(args.results.read_text()) if args.results.exists() else {}
    if rows is None:
        return plot_wer_curves(results, args.path)
    print(*rows, sep="\n")
    args.results.write_text(json.dumps(results | {args.part: rows}, indent=1))
    return None


if __name__ == "__main__":
    main()
