"""Measures live and batch conversation accuracy, an fp32 baseline, and scaling with duration.

python -m loadtests.accuracy.conversations MANIFEST live|batch|baseline|length...

`baseline` is the same checkpoint in transformers at fp32, on each speech segment that Silero
finds with faster-whisper's settings. `length` loops the set's audio for 10 and for 100 minutes.
"""

import argparse
import wave
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from loadtests.harness.server import RAW_AUDIO, encode_pcm, load_audio, run_cli, run_default_server
from stapes.client import Client, ConversationConfig, Start, Transcript, transcript_of
from stapes.core.transcript import SAMPLE_RATE, to_samples
from stapes.evaluation import Clip, read_manifest, score, score_speakers, spoken_in
from stapes.runtime.settings import load_settings


def print_wer(label: str, clips: Sequence[Clip], hypotheses: Sequence[str]) -> None:
    rates = [
        score([c], [t], normalize=True).wer.percent for c, t in zip(clips, hypotheses, strict=True)
    ]
    pooled = score(clips, hypotheses, normalize=True).wer.percent
    print(f"{label}: WER {pooled:.1f}; by file {np.round(rates, 1).tolist()}", flush=True)


def print_speaker_accuracy(
    label: str, clips: Sequence[Clip], transcripts: Sequence[Transcript]
) -> None:
    errors = score_speakers(
        clips, [spoken_in(result) for result in transcripts]
    ).word_speaker_errors
    counts = [len({turn.speaker for turn in spoken_in(result)}) for result in transcripts]
    print(f"{label}: {100 - errors.percent:.1f}% of words to the correct speaker; found {counts}")


def evaluate_live_streams(clips: Sequence[Clip]) -> None:
    streamed, relabeled = [], []
    with run_default_server() as address, Client(address) as client:
        for clip in clips:
            start = Start(config=ConversationConfig(raw_audio=RAW_AUDIO))
            responses = list(client.converse(start, [encode_pcm(load_audio(clip.audio))]))
            streamed.append(transcript_of(r for r in responses if not r.HasField("relabeled")))
            relabeled.append(transcript_of(responses))
    print_wer("live", clips, [result.text for result in relabeled])
    print_speaker_accuracy("live", clips, streamed)
    print_speaker_accuracy("live, relabelled", clips, relabeled)


def evaluate_batch_jobs(clips: Sequence[Clip]) -> None:
    with run_default_server() as address, Client(address) as client:
        jobs = client.interactions
        results = [jobs.wait(jobs.submit(clip.audio).id) for clip in clips]
    print_wer("batch", clips, [result.text for result in results])
    print_speaker_accuracy("batch", clips, results)


def evaluate_baseline(clips: Sequence[Clip]) -> None:
    import torch
    from faster_whisper.vad import get_speech_timestamps
    from transformers import AutoModelForTDT, AutoProcessor

    name = load_settings().conversation_model
    model = AutoModelForTDT.from_pretrained(name, dtype=torch.float32).eval()
    processor = AutoProcessor.from_pretrained(name)

    def transcribe_audio(audio: np.ndarray) -> str:
        tokens = model.generate(**processor(audio, sampling_rate=SAMPLE_RATE), max_new_tokens=1000)
        sequences = getattr(tokens, "sequences", tokens)
        return processor.batch_decode(sequences, skip_special_tokens=True)[0]

    texts = []
    for clip in clips:
        audio = load_audio(clip.audio)
        spans = get_speech_timestamps(audio, max_speech_duration_s=30)
        texts.append(
            " ".join(transcribe_audio(audio[span["start"] : span["end"]]) for span in spans)
        )
    print_wer("fp32 behind a plain VAD", clips, texts)


def measure_duration_scaling(clips: Sequence[Clip]) -> None:
    audio = np.concatenate([load_audio(clip.audio) for clip in clips])
    for minutes in (10, 100):
        with TemporaryDirectory() as directory:
            file = Path(directory, "long.wav")
            with wave.open(str(file), "wb") as output:
                output.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
                # Written in chunks, since a child process inherits its parent's peak RSS.
                for minute in range(minutes):
                    indexes = np.arange(to_samples(60 * minute), to_samples(60 * minute + 60))
                    output.writeframes(encode_pcm(audio.take(indexes, mode="wrap")))
            result = run_cli("transcribe", file)
        usage = f"{result.elapsed_seconds:.0f} s, {result.peak_megabytes:.0f} MB peak"
        print(f"{minutes} minutes: {usage}")


def main() -> None:
    experiments = {
        "live": evaluate_live_streams,
        "batch": evaluate_batch_jobs,
        "baseline": evaluate_baseline,
        "length": measure_duration_scaling,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("parts", choices=experiments, nargs="+")
    options = parser.parse_args()
    for name in options.parts:
        experiments[name](read_manifest(options.manifest))


if __name__ == "__main__":
    main()
