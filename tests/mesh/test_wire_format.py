"""Compares the mesh's messages with the bytes that release 0.1.0 wrote for the same values."""

import json
from dataclasses import is_dataclass
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np
import pytest

from stapes.core import formatting_options, stream_items, transcript
from stapes.core.acoustic import AcousticOutput, Adaptation
from stapes.core.attachments import Attachment
from stapes.core.audio_format import Encoding, PcmFormat
from stapes.core.commands import Command, Effect, Slot, SlotType
from stapes.core.keyterms import Keyterm
from stapes.core.speaker_adaptation import AdaptationRequest, AdaptationResult
from stapes.core.stream_config import (
    CorrectionExample,
    Correctors,
    ProfileModels,
    ResumeState,
    StreamConfig,
)
from stapes.internal.v1 import stage_pb2
from stapes.mesh import wire
from stapes.runtime.serialization import decode_value, encode_value

GOLDEN = json.loads(Path(__file__).with_name("wire_format.json").read_bytes())

# Every field differs from its default, so that one decoded under a wrong tag fails the test.
AUDIO = np.array([0.5, -0.25], np.float32)
FLAG = transcript.ReviewFlag(transcript.ReviewReason.DOUBTFUL_DRUG, ("a", "b"))
CORRECTION = transcript.Correction("c", transcript.CorrectionSource.LLM, 0.75)
WORD = transcript.Word("d", 1, 2, 0.5, CORRECTION, FLAG, "D", 3)
TOKEN = transcript.Token("e", range(1, 3), transcript.TokenType.DATE, False, FLAG)
KEYTERM = Keyterm("f", ("g",), 2.0)
COMMAND = Command("h", ("go {i}",), (Slot("i", SlotType.TEXT, (), 3),), Effect.SELECT)
MATCH = transcript.CommandMatch("h", (("i", "j"),), Effect.MOVE, "k", FLAG, 4, "l")
CAUSE = transcript.Cause.CLIPPING
EVENT = transcript.Event(transcript.EventType.LONG_SILENCE, 5, 6, "m", MATCH, CAUSE, 1)
UTTERANCE = stream_items.Utterance(
    AUDIO,
    7,
    8,
    stream_items.UtteranceState.CUT,
    9,
    1,
    stream_items.VadConfidence.MEDIUM,
    "de",
    CAUSE,
)
OPTIONS = formatting_options.FormattingOptions(
    formatting_options.Punctuation.AUTOMATIC,
    formatting_options.Dates.ISO,
    formatting_options.Times.H24,
    formatting_options.Numerals.DIGITS,
    formatting_options.Numerals.AS_DICTATED,
    formatting_options.Ranges.WORD,
    formatting_options.Measurements.SPELLED_OUT,
    formatting_options.Disfluencies.VERBATIM,
    (formatting_options.Replacement("n", "o"),),
)
CONFIG = StreamConfig(
    language="fr",
    pcm=PcmFormat(Encoding.F32LE, 8000, 2),
    recorded=True,
    interims=True,
    formatting=OPTIONS,
    text_before="p",
    restyle_prompt="q",
    keyterms=(KEYTERM,),
    commands=(COMMAND,),
    correctors=Correctors(False, True, True, "r", "s", (CorrectionExample("t", "u"),)),
    adaptation=Adaptation("v", AUDIO, True),
    conversation=True,
    speaker_count=2,
    channel_roles=("w", "x"),
    long_silence_samples=10,
    resume=ResumeState(11, {1: 12}, 13, 14, [b"y"], (EVENT,)),
    profile_models=ProfileModels(Attachment("z", b"1"), Attachment("a", b"2")),
)
OUTPUT = AcousticOutput((WORD,), AUDIO[None], 15, "pt", 0.25)
ITEMS = {
    "config": CONFIG,
    "keyterms": stream_items.KeytermsUpdate((KEYTERM,)),
    "commands": stream_items.CommandsUpdate((COMMAND,)),
    "utterance": UTTERANCE,
    "recognition_result": stream_items.RecognitionResult(
        (WORD,), OUTPUT, UTTERANCE, (KEYTERM,), 16
    ),
    "long_pause": stream_items.LongPause(1),
    "drained": stream_items.Drained(17, True),
    "diarizer_checkpoint": stream_items.DiarizerCheckpoint(b"b"),
    "final_diarization": stream_items.FinalDiarization(*np.array([[18], [19], [2]], np.int64)),
    "recognition_progress": stream_items.RecognitionProgress(20),
    "segment": transcript.Segment(21, True, (WORD,), (TOKEN,), 2, 22, "nb"),
    "event": EVENT,
}
PAYLOADS = {
    "adaptation_request": AdaptationRequest("en", ((AUDIO, "c"),)),
    "adaptation_result": AdaptationResult(b"d", 1.5, 23, 24, 25),
}


def test_every_item_type_has_a_sample():
    assert set(get_args(wire.StreamItem)) <= {type(item) for item in ITEMS.values()}
    assert set(GOLDEN) == {*ITEMS, *PAYLOADS}


@pytest.mark.parametrize("name", ITEMS)
def test_item_matches_golden_bytes(name):
    golden = bytes.fromhex(GOLDEN[name])
    assert wire.pack_item(ITEMS[name]).SerializeToString() == golden
    decoded = wire.unpack_item(stage_pb2.Item.FromString(golden))
    assert is_dataclass(decoded)
    assert repr(decoded) == repr(ITEMS[name])
    assert wire.pack_item(decoded).SerializeToString() == golden


@pytest.mark.parametrize("name", PAYLOADS)
def test_payload_matches_golden_bytes(name):
    golden = bytes.fromhex(GOLDEN[name])
    assert encode_value(PAYLOADS[name]) == golden
    assert repr(decode_value(golden, type(PAYLOADS[name]))) == repr(PAYLOADS[name])


def test_unknown_tags_are_ignored_and_missing_tags_take_defaults():
    data = msgspec.msgpack.encode({"language": "de", "added_by_a_later_release": 1})
    assert decode_value(data, StreamConfig) == StreamConfig("de")
