"""Tests of the mesh with one process per service, and a real Triton."""

import json
import signal
from contextlib import contextmanager

import grpc
import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from stapes.client import Client, DictationConfig, Event, Keyterm, transcript_of
from stapes.core.transcript import to_samples
from stapes.v1.conversation_pb2 import ConverseRequest
from stapes.v1.conversation_pb2_grpc import ConversationServiceStub
from stapes.v1.dictation_pb2 import End
from tests.gateway.auth.api_probe import ServerEndpoint, call_all_methods
from tests.support.audio import (
    build_raw_config,
    build_speech,
    encode_audio,
    encode_pcm,
    load_recording,
)
from tests.support.conversation import (
    ResponseReader,
    build_raw_start,
    get_expected_lines,
    get_finals,
    get_transcript_lines,
    load_first_turns,
)
from tests.support.polling import wait_until

pytestmark = pytest.mark.servers


@pytest.fixture
def mesh_client(mesh):
    with Client(mesh.address, mesh.key) as client:
        yield client


def scrape_metrics(service):
    return httpx.get(f"http://{service.monitor_address}/metrics", trust_env=False).text


def get_metric_total(service, metric_name):
    families = text_string_to_metric_families(scrape_metrics(service))
    samples = (sample for family in families for sample in family.samples)
    return sum(sample.value for sample in samples if sample.name == metric_name)


def find_active_replica(mesh, role):
    """Returns the replica of `role` with an active stream, or the sole replica of `role`."""
    replicas = [service for name, service in mesh.services.items() if name.startswith(role)]
    if len(replicas) == 1:
        return replicas[0]
    [replica] = wait_until(
        lambda: [
            service for service in replicas if get_metric_total(service, "stapes_active_streams")
        ]
    )
    return replica


@contextmanager
def interrupt_service(mesh, service, signal_number=signal.SIGKILL):
    """Sends `signal_number` to `service`. On exit, restarts it and waits for mesh readiness."""
    service.stop(signal_number)
    try:
        yield
    finally:
        service.start()
        service.wait_until_ready()
        for caller in mesh.services["gateway"], mesh.services["worker"]:
            wait_until(lambda caller=caller: get_metric_total(caller, "stapes_replicas_ready") == 7)


def get_labeled_words(segments):
    return [
        (word.text, word.start, word.end, segment.speaker)
        for segment in segments
        for word in segment.words
    ]


@pytest.mark.parametrize(
    ("name", "samples"),
    [
        ("note", slice(to_samples(10.5), None)),  # the plan, with two drugs and their doses
        ("plain", slice(to_samples(3))),
        ("hydroxyzine", slice(None)),
    ],
    ids=["note", "plain", "hydroxyzine"],
)
def test_dictation_matches_single_process(mesh_client, client, name, samples):
    config = DictationConfig(keyterms=[Keyterm(text="Rosuvastatin")])
    file = encode_audio(load_recording(name)[samples], "flac", "flac")
    expected = client.dictate(file, config)
    assert mesh_client.dictate(file, config) == expected
    assert expected.text


def test_conversation_matches_single_process(mesh_client, client):
    def run_conversation(client):
        with client.converse(build_raw_start(), [encode_pcm(load_first_turns(3))]) as stream:
            return transcript_of(stream)

    transcript, expected = run_conversation(mesh_client), run_conversation(client)
    assert get_labeled_words(transcript.segments) == get_labeled_words(expected.segments)
    assert get_transcript_lines(transcript) == get_expected_lines(3)


def test_worker_runs_job_on_remote_stages(mesh_client):
    job = mesh_client.interactions.submit(encode_pcm(load_first_turns(2)), build_raw_start().config)
    assert get_transcript_lines(mesh_client.interactions.wait(job.id)) == get_expected_lines(2)


@pytest.mark.parametrize(
    ("role", "signal_number"),
    [
        ("recognizer", signal.SIGKILL),
        ("formatter", signal.SIGKILL),
        ("triton", signal.SIGKILL),
        ("recognizer", signal.SIGTERM),
    ],
)
def test_service_failure_loses_and_duplicates_no_words(
    mesh, mesh_client, client, role, signal_number
):
    # The service stops while "four hundred" is pending in the formatter, before more audio.
    first_chunk = encode_pcm(build_speech("at_present", 1.0, "four_hundred", 0.6))
    second_chunk = encode_pcm(build_speech("forty_four", 2.0, "no"))
    with client.stream(build_raw_config(), [first_chunk, second_chunk]) as stream:
        expected = transcript_of(stream)
    with mesh_client.stream(build_raw_config(interim_results=True)) as stream:
        reader = ResponseReader(stream)
        stream.push(first_chunk)
        reader.read_until(lambda response: "400" in response.segment.text)
        with interrupt_service(mesh, find_active_replica(mesh, role), signal_number):
            stream.push(second_chunk)
            stream.end()
        transcript = transcript_of(reader.read_to_end())
    assert transcript.text == expected.text
    assert get_labeled_words(transcript.segments) == get_labeled_words(expected.segments)
    assert "444 mg" in transcript.text


def test_recognizer_is_not_ready_without_triton(mesh):
    recognizer = mesh.services["recognizer"]
    with interrupt_service(mesh, mesh.services["triton"], signal.SIGTERM):
        wait_until(lambda: not recognizer.is_ready())
    wait_until(recognizer.is_ready)


def test_conversation_continues_without_diarizer(mesh, mesh_client):
    other_speaker = load_first_turns(2)[len(load_first_turns(1)) :]
    with mesh_client.converse(build_raw_start()) as stream:
        reader = ResponseReader(stream)
        stream.push(encode_pcm(build_speech("sentence", 2.0)))
        reader.read_until_text("breath")
        with interrupt_service(mesh, mesh.services["diarizer"]):
            stream.push(encode_pcm(build_speech("question", 2.0)))
            reader.read_until_text("take")
        stream.push(encode_pcm(other_speaker))
        stream.end()
        transcript = transcript_of(reader.read_to_end())
    assert [segment.speaker for segment in transcript.segments][:3] == ["S1", "", "S2"]
    assert [event.type for event in transcript.events].count(Event.TYPE_DIARIZATION_SKIPPED) == 1


def test_gateway_drains_streams_on_sigterm(mesh, mesh_client):
    gateway = mesh.services["gateway"]
    with mesh_client.stream(build_raw_config()) as stream:
        reader = ResponseReader(stream)
        stream.push(encode_pcm(build_speech("at_present", 2.0)))
        reader.read_until_text("present")
        gateway.process.terminate()
        wait_until(lambda: not gateway.is_ready())
        stream.end()
        assert len(get_finals(reader.read_to_end())) == 1
    assert gateway.process.wait(30) == 0
    with interrupt_service(mesh, gateway):
        pass


def test_trace_spans_every_service(mesh):
    trace_id, parent_span_id = "5a" * 16, "7b" * 8
    metadata = (
        ("authorization", f"Bearer {mesh.key}"),
        ("traceparent", f"00-{trace_id}-{parent_span_id}-01"),
    )
    start = build_raw_start()
    start.config.notes.entities.SetInParent()
    requests = {"start": start}, {"audio": encode_pcm(build_speech("sentence"))}, {"end": End()}
    with grpc.insecure_channel(mesh.address, [("grpc.enable_http_proxy", 0)]) as channel:
        call = ConversationServiceStub(channel).Converse
        messages = (ConverseRequest(**fields) for fields in requests)
        assert get_finals(call(messages, metadata=metadata))
    services = {f"stapes-{role}" for role in ("recognizer", "diarizer", "formatter", "notes")}
    all_services = services | {"stapes-gateway"}
    wait_until(lambda: all_services <= mesh.collector.get_spans_by_service(trace_id).keys(), 20)
    spans = mesh.collector.get_spans_by_service(trace_id)
    assert spans["stapes-gateway"].parent_span_id.hex() == parent_span_id
    assert {spans[name].parent_span_id for name in services} == {spans["stapes-gateway"].span_id}


def test_canary_is_absent_from_logs_metrics_traces_and_errors(mesh, mesh_client):
    # The canary is spoken in every mode and across a crash, then sent in every string field.
    canary, audio = "shortness of breath", encode_pcm(build_speech("sentence", 2.0))
    with mesh_client.stream(build_raw_config(keyterms=[Keyterm(text=canary)])) as stream:
        reader = ResponseReader(stream)
        stream.push(audio)
        reader.read_until_text(canary)
        with interrupt_service(mesh, find_active_replica(mesh, "formatter")):
            stream.end()
            reader.read_to_end()
    with mesh_client.converse(build_raw_start(), [audio]) as stream:
        assert canary in transcript_of(stream).text
    interactions = mesh_client.interactions
    id = interactions.submit(audio, build_raw_start().config, patient_id=canary).id
    assert canary in interactions.wait(id).text
    endpoint = ServerEndpoint(mesh.address, f"http://{mesh.http_address}")
    attempts = [
        *call_all_methods(endpoint, mesh.key, id, canary, ["DeleteInteraction"]),
        *call_all_methods(endpoint, "shortness", id),
    ]
    text_by_source = {"errors": "\n".join(attempt.error for attempt in attempts)}
    for name, service in mesh.services.items():
        text_by_source |= {
            f"log of {name}": service.log_path.read_text(),
            f"metrics of {name}": scrape_metrics(service),
        }
    text_by_source["traces"] = "".join(map(str, mesh.collector.exports))
    assert "stage/format" in text_by_source["traces"] and all(text_by_source.values())
    assert [name for name, text in text_by_source.items() if "shortness" in text.lower()] == []


def test_every_log_line_is_json(mesh):
    for name, service in mesh.services.items():
        for line in service.log_path.read_text().splitlines() if name != "triton" else ():
            assert json.loads(line)["role"] == name.partition("-")[0]
