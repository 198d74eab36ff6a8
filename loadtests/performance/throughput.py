"""Compares the speed and WER of Stapes and the baselines, on the same audio and cores.

python -m loadtests.performance.throughput dictate|transcribe MANIFEST [--clips N] [--peers NAME...]

Only the command line's time includes start-up. The server and the baselines are warmed up, and
the baselines receive decoded samples.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from loadtests.harness.server import load_audio, run_cli, run_default_server
from loadtests.performance.baselines import BASELINES
from stapes.client import Client, CorrectionConfig, DictationConfig
from stapes.core.transcript import SAMPLE_RATE
from stapes.evaluation import read_manifest, score
from stapes.runtime.settings import load_settings

WARM_UP_FILE = Path(__file__).parents[2] / "tests/fixtures/audio/dose.flac"
MIN_SINGLE_RUN_SECONDS = 15  # a shorter run is repeated three times, and the median is reported


def measure_transcription_time(
    transcribe_file: Callable[[Path], str], files: Sequence[Path], concurrency: int = 1
) -> tuple[float, list[str]]:
    """Returns the seconds that `transcribe_file` takes on all `files`, and their transcripts.

    If the first run takes less than `MIN_SINGLE_RUN_SECONDS`, the time is the median of three runs.
    """
    transcribe_file(WARM_UP_FILE)
    durations = []
    with ThreadPoolExecutor(concurrency) as executor:
        while len(durations) < (3 if durations and durations[0] < MIN_SINGLE_RUN_SECONDS else 1):
            start_time = time.perf_counter()
            texts = list(executor.map(transcribe_file, files))
            durations.append(time.perf_counter() - start_time)
    return sorted(durations)[len(durations) // 2], texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["dictate", "transcribe"])
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--clips", type=int, help="use only the first N clips")
    parser.add_argument("--peers", nargs="*", choices=BASELINES, default=list(BASELINES))
    options = parser.parse_args()
    clips, settings = read_manifest(options.manifest)[: options.clips], load_settings()
    files = [clip.audio for clip in clips]
    audio = {file: load_audio(file) for file in (*files, WARM_UP_FILE)}
    audio_seconds = sum(len(audio[file]) for file in files) / SAMPLE_RATE

    def print_result_row(label: str, elapsed_seconds: float, hypotheses: list[str]) -> None:
        wer = score(clips, hypotheses, normalize=options.command == "transcribe").wer.percent
        print(
            f"{label:28}{elapsed_seconds:7.1f} s "
            f"{audio_seconds / elapsed_seconds:6.1f}x real  WER {wer:.1f}",
            flush=True,
        )

    print(f"{audio_seconds:.0f} s of audio in {len(files)} files")
    short_run, full_run = run_cli(options.command, WARM_UP_FILE), run_cli(options.command, *files)
    print(f"command line: {full_run.elapsed_seconds:.1f} s, {full_run.peak_megabytes:.0f} MB peak")
    print(f"  first text after {full_run.first_text_seconds:.1f} s", end="; ")
    print(f"one short clip: {short_run.elapsed_seconds:.1f} s")
    with run_default_server() as address, Client(address) as client:

        def dictate_file(file: Path, config: DictationConfig | None = None) -> str:
            return client.dictate(file, config).text

        if options.command == "dictate":
            no_vocabulary = DictationConfig(correction=CorrectionConfig(vocabulary=False))
            print_result_row(
                "gRPC, one file at a time", *measure_transcription_time(dictate_file, files)
            )
            print_result_row(
                "  with no vocabulary",
                *measure_transcription_time(partial(dictate_file, config=no_vocabulary), files),
            )
            print_result_row(
                "  a file for each core",
                *measure_transcription_time(dictate_file, files, settings.threads),
            )
        else:
            jobs = client.interactions
            print_result_row(
                "gRPC batch job",
                *measure_transcription_time(
                    lambda file: jobs.wait(jobs.submit(file).id).text, files
                ),
            )
    for name in options.peers:
        baseline = BASELINES[name](settings)
        print_result_row(
            name,
            *measure_transcription_time(
                lambda file, baseline=baseline: baseline(audio[file]), files
            ),
        )


if __name__ == "__main__":
    main()
