"""Measures the accuracy of voice commands, and their false triggers in ordinary speech.

python -m loadtests.accuracy.commands spoken [--part tuning [--language de]]
python -m loadtests.accuracy.commands unspoken MANIFEST...
"""

import argparse
import random
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loadtests.harness.server import RAW_AUDIO, encode_pcm, load_audio
from loadtests.synthesis.synthesize import synthesize_speech, trim_silence
from stapes.app.embedded import EmbeddedClient
from stapes.audio.manifest import read_manifest
from stapes.cli.options import create_embedded_client
from stapes.client import DictationConfig, Event, Formatting, transcript_of
from stapes.core.acoustic import Samples
from stapes.core.transcript import SAMPLE_RATE, to_samples
from stapes.language.commands.standard import build_standard_commands
from stapes.v1.command_pb2 import Commands, Slot

SCRIPTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
RECORDED_BY_MODE = {"live": False, "recorded": True}
PAUSE_SECONDS = 0.5, 1.2  # minimum and maximum


@dataclass(frozen=True)
class ScriptLine:
    spoken: str
    command: str = ""  # empty for dictated text
    slots: tuple[tuple[str, str], ...] = ()


def build_commands(language: str, split_name: str) -> Commands:
    """Returns the standard and custom commands of `language`.

    The section and template names come from the tuning split and from the split `split_name`.
    """
    splits = [SCRIPTS[language].get(name, {}) for name in ("tuning", split_name)]
    commands = Commands()
    commands.standard.sections.extend({s: 0 for p in splits for s in p.get("section", ())})
    commands.standard.templates.extend({t: 0 for p in splits for t in p.get("template", ())})
    for command_id, phrase in SCRIPTS[language]["custom"].items():
        slots = [Slot(name="number", kind=Slot.KIND_NUMBER)] * ("{" in phrase)
        commands.commands.add(id=command_id, phrases=[phrase], slots=slots)
    return commands


def build_dictation_config(args: argparse.Namespace, mode: str) -> DictationConfig:
    # `text_before` has each selectable phrase three times, since commands overwrite it.
    selected = [written for _, written in SCRIPTS[args.language][args.part]["selected"]]
    return DictationConfig(
        language=args.language,
        raw_audio=RAW_AUDIO,
        formatting=Formatting(text_before=", ".join(selected * 3) + "."),
        commands=build_commands(args.language, args.part),
        recorded=RECORDED_BY_MODE[mode],
    )


def generate_script_lines(language: str, split_name: str) -> Iterator[ScriptLine]:
    """Yields the lines to synthesize for the split `split_name` of `language`.

    There is one line per command phrase without a slot, per slot value, and per dictated text.
    """
    script = SCRIPTS[language][split_name]
    values = {name: [(value, value) for value in script[name]] for name in ("section", "template")}
    values |= {"text": script["selected"], "letters": script["letters"], "number": script["number"]}
    phrases = {c.id: c.phrases for c in build_standard_commands(language, templates=("any",))}
    phrases |= {command_id: (phrase,) for command_id, phrase in SCRIPTS[language]["custom"].items()}
    for command_id, variants in phrases.items():
        yield from (ScriptLine(variant, command_id) for variant in variants if "{" not in variant)
        if variant := next((variant for variant in variants if "{" in variant), None):
            name = re.search(r"\{(\w+)\}", variant)[1]
            for spoken_value, value in values[name]:
                yield ScriptLine(
                    variant.format(**{name: spoken_value}), command_id, ((name, value.lower()),)
                )
    yield from map(ScriptLine, script["text"])


def synthesize_session(
    lines: list[ScriptLine], voice: str
) -> tuple[Samples, list[tuple[ScriptLine, float, float]]]:
    """Returns the audio of the shuffled `lines`, and a (line, start, end) in seconds per line."""
    rng = random.Random(voice)
    audio, spans, offset = [], [], 0
    for line in rng.sample(lines, len(lines)):
        pause = np.zeros(to_samples(rng.uniform(*PAUSE_SECONDS)), np.float32)
        speech = trim_silence(synthesize_speech(voice, [line.spoken], 0)).astype(np.float32)
        audio += [pause, speech]
        start, offset = offset + len(pause), offset + len(pause) + len(speech)
        spans.append((line, start / SAMPLE_RATE, offset / SAMPLE_RATE))
    return np.concatenate(audio), spans


def recognize_commands(
    client: EmbeddedClient, audio: Samples, config: DictationConfig
) -> list[Event]:
    events = transcript_of(client.stream(config, [encode_pcm(audio)])).events
    return [event for event in events if event.type == Event.TYPE_COMMAND]


def classify_outcome(
    line: ScriptLine, start_seconds: float, end_seconds: float, events: list[Event]
) -> str:
    matches = [
        (event.command.id, tuple((n, v.lower()) for n, v in event.command.slots.items()))
        for event in events
        if event.start.ToMilliseconds() < end_seconds * 1000
        and start_seconds * 1000 < event.end.ToMilliseconds()
    ]
    if not line.command:
        return "false trigger" if matches else "no trigger"
    if not matches:
        return "missed"
    return "correct" if matches == [(line.command, line.slots)] else "wrong"


def measure_command_accuracy(client: EmbeddedClient, args: argparse.Namespace) -> None:
    lines = list(generate_script_lines(args.language, args.part))
    counts: dict[str, Counter[str]] = {mode: Counter() for mode in args.paces}
    error_counts: Counter[str] = Counter()
    for voice in args.voices or SCRIPTS[args.language][args.part]["voices"]:
        audio, spans = synthesize_session(lines, voice)
        for mode in args.paces:
            events = recognize_commands(client, audio, build_dictation_config(args, mode))
            for line, start, end in spans:
                counts[mode][outcome := classify_outcome(line, start, end, events)] += 1
                if outcome not in ("correct", "no trigger"):
                    error_counts[line.command or "text"] += 1
                    print(f"{voice}, {mode}, {start:.1f} s: {outcome}: {line.spoken}")
    for mode, outcomes in counts.items():
        command_count = outcomes["correct"] + outcomes["wrong"] + outcomes["missed"]
        print(
            f"{mode}: {outcomes['correct'] / command_count:.1%} of {command_count} "
            f"commands correct; {dict(outcomes)}"
        )
    print("errors by command:", dict(error_counts.most_common()))


def measure_false_triggers(client: EmbeddedClient, args: argparse.Namespace) -> None:
    for manifest in args.manifests:
        clips = [load_audio(clip.audio) for clip in read_manifest(manifest)]
        minutes = sum(map(len, clips)) / SAMPLE_RATE / 60
        for mode in args.paces:
            config = build_dictation_config(args, mode)
            triggers = [
                e.command.verbatim
                for audio in clips
                for e in recognize_commands(client, audio, config)
            ]
            print(
                f"{manifest}, {mode}: {len(triggers)} commands in {minutes:.1f} minutes {triggers}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("measure", choices=["spoken", "unspoken"])
    parser.add_argument("manifests", nargs="*", type=Path, help="audio that contains no command")
    parser.add_argument("--language", choices=SCRIPTS, default="en")
    parser.add_argument("--part", choices=["held-out", "tuning"], default="held-out")
    parser.add_argument("--voices", nargs="+")
    parser.add_argument(
        "--paces", nargs="+", choices=RECORDED_BY_MODE, default=list(RECORDED_BY_MODE)
    )
    args = parser.parse_args()
    if args.part not in SCRIPTS[args.language]:
        parser.error("this language has only a tuning part")
    measure = measure_command_accuracy if args.measure == "spoken" else measure_false_triggers
    measure(create_embedded_client(None), args)


if __name__ == "__main__":
    main()
