"""Runs the same editor and resume cases on the Python code and the console's JavaScript."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path

import grpc
import pytest
from google.protobuf.json_format import ParseDict

from stapes.client import Client, ConverseResponse, DictateResponse, Event, Resume
from stapes.core.commands import Effect
from stapes.language.commands.document import Document
from stapes.language.commands.standard import build_standard_commands
from stapes.v1.config_pb2 import Formatting
from stapes.v1.conversation_pb2_grpc import add_ConversationServiceServicer_to_server
from stapes.v1.dictation_pb2_grpc import add_DictationServiceServicer_to_server
from tests.support.audio import build_raw_config
from tests.support.conversation import BYTES_PER_SECOND, build_raw_start

AUDIO = bytes(45 * BYTES_PER_SECOND)
EFFECT_BY_COMMAND = {command.id: command.effect for command in build_standard_commands("en")}


def load_cases(fixture_name):
    """Returns the cases of the fixture `fixture_name`, with "x{N}" expanded to N characters."""
    path = Path(__file__).parents[2] / "fixtures" / f"{fixture_name}_cases.json"
    text = path.read_text("utf-8")
    return json.loads(re.sub(r"x\{(\d+)\}", lambda match: "x" * int(match[1]), text))


EDITOR_CASES, RESUME_CASES = load_cases("editor"), load_cases("resume")


class ScriptedServicer:
    """A servicer that aborts each scripted connection after its responses, then ends normally."""

    def __init__(self, response_type, connections):
        self._response_type = response_type
        self._connections = iter(connections)
        self.first_request = None  # of the latest connection
        self.audio_offset = 0  # in AUDIO, of the first byte of the latest connection

    def handle_stream(self, requests, context):
        self.first_request, self.audio_offset = next(requests), len(AUDIO)
        while not (request := next(requests)).HasField("end"):
            self.audio_offset -= len(request.audio)
        if (responses := next(self._connections, None)) is not None:
            yield from (ParseDict(response, self._response_type()) for response in responses)
            context.abort(grpc.StatusCode.UNAVAILABLE, "scripted disconnect")
        yield self._response_type(ended={})

    Dictate = Converse = handle_stream
    Format = None


@contextmanager
def connect_to_servicer(servicer):
    with ThreadPoolExecutor(2) as executor:
        server = grpc.server(executor)
        add_DictationServiceServicer_to_server(servicer, server)
        add_ConversationServiceServicer_to_server(servicer, server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            with Client(f"127.0.0.1:{port}") as client:
                yield client
        finally:
            server.stop(None).wait()


@pytest.mark.parametrize("case", EDITOR_CASES, ids=itemgetter("name"))
def test_document_passes_editor_case(case):
    document = Document()
    for step in case["steps"]:
        for _ in range(step.get("repeat", 1)):
            if "final" in step:
                document.insert_text(step["final"])
                continue
            effect, values = EFFECT_BY_COMMAND[step["command"]], step.get("slots", {}).values()
            assert document.apply_effect(effect, *values) == step.get("isApplied", True)
    assert document.text == case["expectedText"]


def test_editor_cases_cover_every_effect():
    steps = [step for case in EDITOR_CASES for step in case["steps"] if "command" in step]
    assert {EFFECT_BY_COMMAND[step["command"]] for step in steps} == set(Effect)


@pytest.mark.parametrize("case", RESUME_CASES["dictation"], ids=itemgetter("name"))
def test_client_passes_dictation_resume_case(case):
    servicer = ScriptedServicer(DictateResponse, case["connections"])
    with connect_to_servicer(servicer) as client:
        responses = list(client.stream(ParseDict(case["config"], build_raw_config()), [AUDIO]))
    config = servicer.first_request.config
    expected_config = ParseDict(case["expectedConfig"], build_raw_config())
    for message in (config, expected_config):  # an unset submessage equals an empty one
        message.formatting.SetInParent()
        message.replay.audio_start.SetInParent()
        message.replay.settled.SetInParent()
    assert config == expected_config
    assert servicer.audio_offset == case["expectedOffset"]
    events = [response.event for response in responses if response.HasField("event")]
    assert events == [ParseDict(event, Event()) for event in case["expectedEvents"]]


def test_resume_cases_cover_every_formatting_field():
    responses = [r for case in RESUME_CASES["dictation"] for r in case["connections"][0]]
    echoed = {name for r in responses for name in r.get("config", {}).get("formatting", ())}
    assert echoed == {field.json_name for field in Formatting.DESCRIPTOR.fields}


@pytest.mark.parametrize("case", RESUME_CASES["conversation"], ids=itemgetter("name"))
def test_client_passes_conversation_resume_case(case):
    servicer = ScriptedServicer(ConverseResponse, case["connections"])
    with connect_to_servicer(servicer) as client:
        list(client.converse(build_raw_start(), [AUDIO]))
    expected_resume = ParseDict(case["expectedResume"], Resume())
    assert servicer.first_request.resume == expected_resume
    assert servicer.audio_offset == expected_resume.audio_offset


@pytest.mark.servers
def test_console_passes_shared_cases():
    script = Path(__file__).with_name("shared_cases.test.mjs")
    argv = ["node", "--test", "--test-reporter=tap", script]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    case_count = len(EDITOR_CASES) + sum(map(len, RESUME_CASES.values()))
    assert f"# pass {case_count}\n" in result.stdout
