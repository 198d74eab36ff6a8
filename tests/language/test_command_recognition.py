"""Tests command recognition with the real models, through a real server."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stapes.client import AsyncClient, Command, Commands, InvalidInputError, transcript_of
from stapes.core.transcript import to_samples
from tests.support.audio import build_raw_config, build_speech, encode_audio, encode_pcm
from tests.support.conversation import ResponseReader, connect_through_proxy

STANDARD = Commands(standard={})
SESSION = (
    *("sentence", 0.8, "at_present", 0.8, "commands/scratch_that", 0.8),
    *("commands/go_to_plan", 0.8, "dose", 0.8),
)
EXPECTED = [
    "The patient denies chest pain or shortness of breath",
    " at present",
    ("scratch_that", {}),
    ("go_to", {"section": "Plan"}),
    "Start metoprolol 25 mg twice daily.",
]


def summarize_responses(responses):
    return [
        r.segment.text or (r.event.command.id, dict(r.event.command.slots))
        for r in responses
        if (r.segment.is_final and r.segment.text) or r.event.HasField("command")
    ]


def dictate_audio(client, audio, **config):
    return summarize_responses(
        client.stream(build_raw_config(commands=STANDARD, **config), [encode_pcm(audio)])
    )


@pytest.mark.parametrize("recorded", [False, True])
def test_command_events_and_finals_preserve_spoken_order(client, recorded):
    assert dictate_audio(client, build_speech(*SESSION), recorded=recorded) == EXPECTED


@pytest.mark.parametrize(
    ("recording_name", "expected"),
    [
        ("cap_that_unclear", [("cap_that", {})]),
        ("delete_in_speech", ["We will delete that from the list"]),
    ],
)
def test_fuzzy_command_match_requires_acoustic_support(client, recording_name, expected):
    assert dictate_audio(client, build_speech(0.5, f"commands/{recording_name}", 0.5)) == expected


def test_misrecognized_drug_does_not_match_stop_listening(client):
    [text] = dictate_audio(client, build_speech(0.5, "commands/stop_lisinopril", 0.5))
    assert text.startswith("Stop lis")


def test_ambiguous_command_audio_is_misrecognized_without_commands(client):
    audio = encode_pcm(build_speech(0.5, "commands/cap_that_unclear", 0.5))
    assert transcript_of(client.stream(build_raw_config(), [audio])).text.lower() != "cap that"


def test_silence_and_noise_match_no_command(client):
    noise = np.random.default_rng(0).normal(0, 0.1, to_samples(3)).astype(np.float32)
    assert dictate_audio(client, np.concatenate([build_speech(2), noise])) == []


async def test_set_commands_applies_mid_stream(address):
    custom = Commands(commands=[Command(id="now", phrases=["at present"])])
    async with AsyncClient(address) as client, client.stream(build_raw_config()) as stream:
        for commands in (custom, Commands()):
            await stream.set_commands(commands)
            await stream.push(encode_pcm(build_speech("at_present", 1)))
        await stream.end()
        assert summarize_responses([response async for response in stream]) == [
            ("now", {}),
            "At present",
        ]


def test_invalid_commands_update_fails_after_earlier_finals(client):
    with client.stream(build_raw_config()) as stream:
        stream.push(encode_pcm(build_speech("at_present", 0.2)))
        stream.set_commands(Commands(commands=[Command(id="empty")]))
        reader = ResponseReader(stream)
        with pytest.raises(InvalidInputError, match=r"commands\[0\]: phrases"):
            reader.read_to_end()
    assert summarize_responses(reader.responses) == ["At present"]


@pytest.mark.parametrize("trigger", [b"at present", b"scratch_that", b"go_to", b"metoprolol"])
def test_disconnect_neither_loses_nor_duplicates_command(address, trigger):
    # The proxy disconnects while the response that contains `trigger` is in flight.
    with (
        connect_through_proxy(address) as (proxy, client),
        client.stream(build_raw_config()) as stream,
    ):
        proxy.disconnect_triggers["server"] = trigger
        stream.set_commands(STANDARD)
        stream.push(encode_pcm(build_speech(*SESSION)))
        stream.end()
        assert (summarize_responses(stream), proxy.disconnect_count) == (EXPECTED, 1)


def test_cli_applies_effects_and_reports_other_commands(address, tmp_path):
    audio = build_speech(*SESSION, "no", 0.8, "commands/stop_listening", 0.8, "at_present")
    (tmp_path / "a.wav").write_bytes(encode_audio(audio, "wav", "pcm_s16le"))
    (tmp_path / "c.json").write_text('{"commands": [{"id": "deny", "phrases": ["no"]}]}')
    argv = [Path(sys.executable).with_name("stapes"), "dictate", "a.wav", "--server", address]
    argv += ["--standard-commands", "--commands", "c.json"]

    def run_cli(*options):
        return subprocess.run([*argv, *options], cwd=tmp_path, capture_output=True, text=True)

    result = run_cli()
    assert (result.returncode, result.stdout) == (0, f"{EXPECTED[0]}\n\nPlan:\n{EXPECTED[-1]}\n")
    assert [line.partition(" s: ")[2] for line in result.stderr.splitlines()] == [
        '"no": command deny',
        '"stop listening": nothing after it was written',
    ]
    events = json.loads(run_cli("--format", "json").stdout)["events"]
    command_ids = [event["command"]["id"] for event in events if event["type"] == "TYPE_COMMAND"]
    assert command_ids == ["scratch_that", "go_to", "deny", "stop_listening"]
