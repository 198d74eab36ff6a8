"""Measures audio health events: WER and detection rate by SNR, false alarms, delay and CPU cost.

python -m loadtests.accuracy.audio_health --speech MANIFEST... --noise DIRECTORY
    --clean MANIFEST... [--plot FILE]

Only the test half of each set is used: every second speaker, or every second clip if the set has
no speaker labels. A trial is 2.5 s of clean speech and then a noisy clip, with live endpointing.
"""

import argparse
import asyncio
import random
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar
from unittest.mock import patch

import numpy as np

from loadtests.harness.server import encode_pcm, load_audio
from stapes.app.pipeline import Pipeline
from stapes.core.acoustic import Samples
from stapes.core.async_streams import Stream
from stapes.core.audio_format import PcmFormat
from stapes.core.formatting_options import FormattingOptions, Punctuation
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import Flush, PipelineInput, PipelineOutput
from stapes.core.transcript import SAMPLE_RATE, Event, EventType, Segment, to_samples
from stapes.evaluation import Clip, read_manifest
from stapes.evaluation.noise import mix_noise, normalize_loudness
from stapes.evaluation.scoring import score_clips
from stapes.gateway.audio_health.monitor import AudioHealthMonitor
from stapes.gateway.segmentation import stage
from stapes.runtime.settings import load_settings

T = TypeVar("T")

SNRS = (30, 20, 15, 10, 5, 0, -5)
CLEAN_PREFIX_SAMPLES = to_samples(2.5)
MIN_CLIP_SAMPLES, MAX_CLIP_SAMPLES = to_samples(2.5), to_samples(9)
HIGH_WER = 0.4
MAX_DELAY_SECONDS = 3
CHUNK_BYTES = 3200  # 100 ms
LIVE_CONFIG = StreamConfig(pcm=PcmFormat())


@dataclass(frozen=True)
class Trial:
    clip: Path
    noise: str
    snr: int
    error_count: float
    word_count: float
    delay: float  # seconds of audio from the onset of the noise to an event; inf without one

    @property
    def has_high_wer(self) -> bool:
        return self.error_count > HIGH_WER * self.word_count


def read_test_split(manifest_path: Path) -> list[Clip]:
    clips = read_manifest(manifest_path)
    speakers = sorted({clip.speaker for clip in clips})
    if 1 < len(speakers) <= len(clips) // 5:
        return [clip for clip in clips if clip.speaker in speakers[1::2]]
    return clips[1::2]


async def stream_pipeline_inputs(*audio_or_flushes: Samples | Flush) -> Stream[PipelineInput]:
    for part in audio_or_flushes:
        data = b"" if isinstance(part, Flush) else encode_pcm(part)
        for start in range(0, len(data), CHUNK_BYTES):
            yield data[start : start + CHUNK_BYTES]
        if isinstance(part, Flush):
            yield part


def collect_stream(stream: Stream[T]) -> list[T]:
    async def read_stream() -> list[T]:
        return [item async for item in stream]

    return asyncio.run(read_stream())


def find_quality_issues(outputs: Iterable[PipelineOutput]) -> Iterator[tuple[Event, float]]:
    """Yields each quality issue in `outputs` with its end sample offset (inf if unresolved)."""
    events = [result for result in outputs if isinstance(result, Event)]
    for index, event in enumerate(events):
        if event.type is EventType.SPEECH_QUALITY_ISSUE:
            ends = (later.start for later in events[index + 1 :] if later.cause is event.cause)
            yield event, next(ends, np.inf)


def get_speech_segments(outputs: Iterable[PipelineOutput]) -> list[Segment]:
    return [result for result in outputs if isinstance(result, Segment) and result.words]


def run_noise_trial(
    pipeline: Pipeline, clip: Clip, noise: Samples | None, noise_name: str, snr_db: int
) -> Trial:
    audio = load_audio(clip.audio)
    mix = mix_noise(audio, noise, snr_db, seed=random.randrange(2**32))
    results = collect_stream(
        pipeline.run(
            LIVE_CONFIG,
            stream_pipeline_inputs(normalize_loudness(audio)[:CLEAN_PREFIX_SAMPLES], Flush(), mix),
        )
    )
    text = "".join(
        segment.text
        for segment in get_speech_segments(results)
        if segment.finalized_offset > CLEAN_PREFIX_SAMPLES
    )
    [scored] = score_clips([clip], [text], normalize=True)
    delays = [
        (event.end - CLEAN_PREFIX_SAMPLES) / SAMPLE_RATE
        for event, end in find_quality_issues(results)
        if end > CLEAN_PREFIX_SAMPLES
    ]
    error_count, word_count = scored.counts["wer"]
    return Trial(
        clip.audio, noise_name, snr_db, error_count, word_count, min(delays, default=np.inf)
    )


def measure_false_alarms(pipeline: Pipeline, manifest_paths: Sequence[Path]) -> None:
    flagged, cpu_seconds, recordings = [], 0.0, []
    for manifest in manifest_paths:
        start_index, causes = len(flagged), []
        for clip in read_test_split(manifest):
            config = replace(LIVE_CONFIG, language=clip.language)
            if clip.turns:
                config = replace(
                    config, conversation=True, formatting=FormattingOptions(Punctuation.AUTOMATIC)
                )
            recordings.append(audio := load_audio(clip.audio))
            if len(flagged) == start_index:
                collect_stream(
                    pipeline.run(config, stream_pipeline_inputs(audio[:MAX_CLIP_SAMPLES]))
                )  # loads the models
            start_time = time.process_time()
            results = collect_stream(pipeline.run(config, stream_pipeline_inputs(audio)))
            cpu_seconds += time.process_time() - start_time
            issues = list(find_quality_issues(results))
            causes += [event.cause.name.lower() for event, _ in issues]
            flagged += [
                any(e.start < s.words[-1].end and s.words[0].start < end for e, end in issues)
                for s in get_speech_segments(results)
            ]
        print(
            f"clean, {manifest.parent}: {format_rate(flagged[start_index:])} of segments {causes}",
            flush=True,
        )
    print(f"clean, in all: {format_rate(flagged)} of segments flagged")
    monitored_seconds = measure_segmentation_seconds(recordings)
    with disable_health_monitoring():
        health_seconds = monitored_seconds - measure_segmentation_seconds(recordings)
    print(
        f"health takes {health_seconds:.2f} s of the pipeline's {cpu_seconds:.1f} s of CPU: "
        f"{health_seconds / cpu_seconds:.1%}"
    )


@contextmanager
def disable_health_monitoring() -> Iterator[None]:
    """Disables audio health analysis in `segment_speech` for the duration of the context.

    Raises `RuntimeError` if `detect_events` is still called before the end of a stream.
    """
    with (
        patch.object(stage, "HOP_SAMPLES", 2**40),
        patch.object(AudioHealthMonitor, "detect_events", return_value=()) as detect_events,
    ):
        silence = np.zeros(MAX_CLIP_SAMPLES, np.float32)
        collect_stream(stage.segment_speech(stream_pipeline_inputs(silence), LIVE_CONFIG))
        if detect_events.call_count != 1:  # the one call is at the end of the stream
            raise RuntimeError(f"expected 1 detect_events call, got {detect_events.call_count}")
        yield


def measure_segmentation_seconds(recordings: Sequence[Samples]) -> float:
    start_time = time.process_time()
    for audio in recordings:
        collect_stream(stage.segment_speech(stream_pipeline_inputs(audio), LIVE_CONFIG))
    return time.process_time() - start_time


def format_rate(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes)}/{len(outcomes)} ({np.mean(outcomes or [0]):.1%})"


def print_detection_rate(label: str, trials: Sequence[Trial]) -> None:
    delays = [trial.delay for trial in trials if trial.has_high_wer]
    flagged, timely = [d < np.inf for d in delays], [d <= MAX_DELAY_SECONDS for d in delays]
    print(
        f"WER over 40%, {label}: {format_rate(flagged)} flagged, "
        f"{format_rate(timely)} within {MAX_DELAY_SECONDS} s"
    )


def compute_snr_curves(trials: Sequence[Trial]) -> tuple[list[float], list[float]]:
    """Returns the WERs and the detection rates of `trials` in percent, in the order of `SNRS`."""
    groups = [[trial for trial in trials if trial.snr == snr] for snr in SNRS]
    wers = [
        100 * sum(t.error_count for t in group) / sum(t.word_count for t in group)
        for group in groups
    ]
    return wers, [100 * np.mean([t.delay < np.inf for t in group]) for group in groups]


def plot_snr_curves(trial_groups: dict[str, list[Trial]], output_path: Path) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(
        1, len(trial_groups), figsize=(8, 3), sharey=True, layout="constrained"
    )
    for axis, (name, trials) in zip(axes, trial_groups.items(), strict=True):
        wers, flagged = compute_snr_curves(trials)
        axis.plot(SNRS, flagged, "o-", color="#0b6e99", label="clips flagged")
        axis.plot(SNRS, wers, "s--", color="#c2410c", label="WER")
        axis.set(title=name, xlabel="SNR, dB", xticks=SNRS, xlim=(32, -7), ylim=(-3, 103))
        axis.spines[["top", "right"]].set_visible(False)
        axis.grid(alpha=0.25)
    axes[0].set_ylabel("%")
    axes[0].legend(frameon=False, loc="upper left")
    with pyplot.rc_context({"svg.fonttype": "none"}):
        figure.savefig(
            output_path, metadata={"Date": None} if output_path.suffix == ".svg" else None
        )


def run_noise_trials(pipeline: Pipeline, arguments: argparse.Namespace) -> None:
    clips = [clip for manifest in arguments.speech for clip in read_test_split(manifest)]
    clips = [
        clip for clip in clips if MIN_CLIP_SAMPLES < len(load_audio(clip.audio)) < MAX_CLIP_SAMPLES
    ]
    files = sorted(clip.audio for clip in read_manifest(arguments.noise / "manifest.jsonl"))
    noises = [(file.stem, load_audio(file)) for file in files] + [("white", None)] * 4
    trials = [
        run_noise_trial(pipeline, clip, noise, name, snr)
        for snr in SNRS
        for name, noise in noises
        for clip in random.sample(clips, arguments.clips * (1 if snr > 5 else 2))
    ]
    white_noise_trials = [trial for trial in trials if trial.noise == "white"]
    trial_groups = {
        "white noise": white_noise_trials,
        "recorded noises": [t for t in trials if t.noise != "white"],
    }
    for name, group in trial_groups.items():
        for snr, wer, flagged in zip(SNRS, *compute_snr_curves(group), strict=True):
            print(f"{name} at {snr:3} dB: WER {wer:5.1f}, flagged {flagged:5.1f}")
    print_detection_rate(f"of {len(trials)} trials", trials)
    print_detection_rate(
        "the second half of the noises",
        [t for t in trials if t.noise in {f.stem for f in files[1::2]}],
    )
    # Some clips exceed 40% WER without noise, which signal analysis cannot detect.
    hard_clips = {
        clip.audio for clip in clips if run_noise_trial(pipeline, clip, None, "", 100).has_high_wer
    }
    print_detection_rate(
        f"without the {len(hard_clips)} clips that do so when clean",
        [t for t in trials if t.clip not in hard_clips],
    )
    print_detection_rate("white noise", white_noise_trials)
    late_counts = Counter(
        t.noise.split("_")[0] for t in trials if t.has_high_wer and t.delay > MAX_DELAY_SECONDS
    )
    print("late or missed:", dict(late_counts))
    if arguments.plot:
        plot_snr_curves(trial_groups, arguments.plot)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speech", type=Path, nargs="+", help="manifests of human speech to mix")
    parser.add_argument("--noise", type=Path, help="directory of noise files, with a manifest")
    parser.add_argument("--clean", type=Path, nargs="+", help="sets that should not be flagged")
    parser.add_argument("--clips", type=int, default=1, help="clips per noise and SNR")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    random.seed(1)
    pipeline = Pipeline(load_settings())
    if arguments.clean:
        measure_false_alarms(pipeline, arguments.clean)
    if arguments.speech:
        run_noise_trials(pipeline, arguments)


if __name__ == "__main__":
    main()
