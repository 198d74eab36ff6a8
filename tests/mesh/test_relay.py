"""Tests that remote stages produce the same output as local ones, including after a failover."""

import asyncio
from contextlib import aclosing
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import trustme

from stapes.app.pipeline import Pipeline
from stapes.core.acoustic import AcousticOutput
from stapes.core.formatting_options import FormattingOptions, Punctuation
from stapes.core.keyterms import Keyterm
from stapes.core.stages import StageName
from stapes.core.stream_config import Correctors
from stapes.core.stream_items import (
    Drained,
    KeytermsUpdate,
    LongPause,
    RecognitionResult,
    Utterance,
    UtteranceState,
)
from stapes.core.transcript import Event, EventType, Word
from stapes.errors import InvalidInputError, ModelError, OverloadedError, UnavailableError
from stapes.formatter.stage import format_stream
from stapes.mesh import relay
from tests.mesh.cluster import count_crashes, match_nth_final, write_certificates
from tests.mesh.streams import DICTATION_CONFIG, build_pcm_chunks, filter_finals, run_pipeline
from tests.support.audio import build_speech, encode_pcm, iterate_async
from tests.support.conversation import load_first_turns

CONVERSATION_CONFIG = replace(
    DICTATION_CONFIG, conversation=True, formatting=FormattingOptions(Punctuation.AUTOMATIC)
)
DICTATION_PARTS = ("dose", 1.0, "four_hundred", 0.6, "forty_four", 2.0, "period")


def filter_events(outputs, event_type):
    return [output for output in outputs if isinstance(output, Event) and output.type is event_type]


async def wait_until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def count_ready_replicas(gateway, role):
    return len(gateway.replica_pools[role].get_ready_replicas())


async def run_formatter(gateway, stage_inputs, config=DICTATION_CONFIG):
    await wait_until(lambda: count_ready_replicas(gateway, "formatter"))
    return [
        item
        async for item in gateway._stages[StageName.FORMAT](iterate_async(stage_inputs), config)
    ]


async def format_lines(gateway, *lines):
    """Returns the text of each final that the remote formatter produces for `lines`."""
    outputs = await run_formatter(gateway, build_recognizer_outputs(*lines))
    return [segment.text for segment in filter_finals(outputs)]


def build_recognizer_outputs(*lines):
    """Returns an output for each of `lines`.

    None becomes a LongPause, a line that ends in "…" an interim result, and any other a final.
    """
    items, start = [], 0
    for line in lines:
        if line is None:
            items.append(LongPause())
            continue
        words = tuple(
            Word(text, start + index * 4000, start + (index + 1) * 4000)
            for index, text in enumerate(line.removesuffix("…").split())
        )
        end, is_final = start + 4000 * len(words) + 8000, not line.endswith("…")
        state = UtteranceState.FINISHED if is_final else UtteranceState.SPEAKING
        utterance = Utterance(np.zeros(1), start, end, state)
        output = AcousticOutput(words, np.zeros(0), start)
        items.append(RecognitionResult(words, output, utterance, finalized_offset=end * is_final))
        start = end if is_final else start
    return [*items, Drained(start, ended=True)]


async def test_dictation_survives_recognizer_and_formatter_failover(cluster, pipeline):
    audio = build_pcm_chunks(build_speech(*DICTATION_PARTS))
    expected = await run_pipeline(pipeline, DICTATION_CONFIG, audio)
    recognizers = await cluster.start_replica_pair("recognizer", match_nth_final(2))
    # At the third final, "four hundred" is pending in the formatter.
    formatters = await cluster.start_replica_pair("formatter", match_nth_final(3))
    gateway = await cluster.start_gateway(recognizer=recognizers, formatter=formatters)
    assert await run_pipeline(gateway, DICTATION_CONFIG, audio) == expected
    text = "".join(segment.text for segment in filter_finals(expected))
    assert text.endswith("twice daily. Give 444 mg.")
    assert count_crashes(recognizers) == count_crashes(formatters) == 1


async def test_conversation_keeps_speakers_after_diarizer_failover(cluster, pipeline):
    audio = build_pcm_chunks(load_first_turns(3))
    expected = filter_finals(await run_pipeline(pipeline, CONVERSATION_CONFIG, audio))
    diarizers = await cluster.start_replica_pair("diarizer", match_nth_final(2))
    gateway = await cluster.start_gateway(
        diarizer=diarizers, formatter=[await cluster.start_replica("formatter")]
    )
    await wait_until(lambda: count_ready_replicas(gateway, "diarizer") == 2)
    assert filter_finals(await run_pipeline(gateway, CONVERSATION_CONFIG, audio)) == expected
    assert {segment.speaker for segment in expected} == {1, 2}
    assert count_crashes(diarizers) == 1


RECOGNIZED_LINES = (
    "plan colon new line number one give four…",
    "plan colon new line number one give four hundred",
    "forty four milligrams and open quote rest",
    "uh…",
    "",
    "close quote period new line number two blood pressure one twenty",
    "over eighty",
    None,
    "period",
)


@pytest.mark.parametrize("crash_index", range(len(RECOGNIZED_LINES) + 1))
async def test_formatter_fails_over_at_any_item(cluster, crash_index):
    config = replace(DICTATION_CONFIG, interims=True)
    items = build_recognizer_outputs(*RECOGNIZED_LINES)
    expected = filter_finals([item async for item in format_stream(iterate_async(items), config)])
    counter = count()
    formatters = await cluster.start_replica_pair(
        "formatter", lambda item: type(item) is not object and next(counter) == crash_index
    )
    gateway = await cluster.start_gateway(formatter=formatters)
    assert filter_finals(await run_formatter(gateway, items, config)) == expected
    assert count_crashes(formatters) == 1


async def test_keyterm_update_survives_failover(cluster):
    recognizers = await cluster.start_replica_pair("recognizer", match_nth_final(1))
    gateway = await cluster.start_gateway(recognizer=recognizers)
    items = [KeytermsUpdate((Keyterm("MetoProlol"),)), *build_pcm_chunks(build_speech("dose"))]
    finals = filter_finals(await run_pipeline(gateway, DICTATION_CONFIG, items))
    assert "MetoProlol" in finals[0].text


async def test_stream_waits_for_sole_replica_restart(cluster):
    replica = await cluster.start_replica("formatter", match_nth_final(2))
    gateway = await cluster.start_gateway(formatter=[replica])
    stream_task = asyncio.create_task(format_lines(gateway, "a cough", "no fever"))
    await wait_until(lambda: replica.shutdown_task and replica.shutdown_task.done())
    await cluster.start_replica("formatter", listen=replica.address)
    assert await stream_task == ["A cough", " no fever"]


async def test_stream_fails_after_failover_timeout(cluster):
    replica = await cluster.start_replica("formatter", match_nth_final(1))
    gateway = await cluster.start_gateway({"failover_seconds": 0.3}, formatter=[replica])
    with pytest.raises(UnavailableError, match="no formatter could be reached"):
        await format_lines(gateway, "a cough")


async def test_hung_call_times_out_and_is_retried(cluster, monkeypatch):
    monkeypatch.setattr(relay, "LIVE_TIMEOUT_SECONDS", 0.5)
    call_counter = count()

    async def hang_on_first_call(stage_inputs, config):
        if not next(call_counter):
            await asyncio.Future()
        async for item in format_stream(stage_inputs, config):
            yield item

    gateway = await cluster.start_gateway(
        formatter=[await cluster.start_replica("formatter", stage=hang_on_first_call)]
    )
    assert await format_lines(gateway, "a cough") == ["A cough"]


@pytest.mark.parametrize("recorded", [False, True])
async def test_unreachable_optional_stages_are_skipped_with_events(cluster, recorded):
    replicas_by_role = {
        role: [await cluster.start_replica(role)] for role in ("diarizer", "corrector")
    }
    gateway = await cluster.start_gateway({"failover_seconds": 0.2}, **replicas_by_role)
    for [replica] in replicas_by_role.values():
        await replica.exit_stack.aclose()
    config = replace(CONVERSATION_CONFIG, recorded=recorded, correctors=Correctors(llm=True))
    items = await run_pipeline(gateway, config, build_pcm_chunks(build_speech("sentence")))
    [final] = filter_finals(items)
    assert ("chest pain" in final.text, final.speaker) == (True, 0)
    for event_type in EventType.DIARIZATION_SKIPPED, EventType.CORRECTION_SKIPPED:
        [event] = filter_events(items, event_type)
        assert (event.start, event.end) == (final.words[0].start, final.words[-1].end)


async def test_audio_and_frames_reach_corrector_but_not_formatter(cluster):
    replicas_by_role = {
        role: [await cluster.start_replica(role)]
        for role in ("recognizer", "corrector", "formatter")
    }
    gateway = await cluster.start_gateway(**replicas_by_role)
    config = replace(DICTATION_CONFIG, correctors=Correctors(llm=True))
    await run_pipeline(gateway, config, build_pcm_chunks(build_speech("dose")))
    for role, expects_arrays in ("corrector", True), ("formatter", False):
        [replica] = replicas_by_role[role]
        [result] = [item for item in replica.received_items if isinstance(item, RecognitionResult)]
        assert bool(result.utterance.audio.size) == expects_arrays
        assert bool(result.acoustic_output.frames.size) == expects_arrays


async def generate_pauses(produced_items=None):
    """Yields LongPause items indefinitely, and appends to `produced_items` for each one.

    If `produced_items` is None, blocks forever without yielding.
    """
    while True:
        if produced_items is None:
            await asyncio.Future()
        produced_items.append(None)
        yield LongPause()


def open_stalled_stream(gateway, stage_inputs):
    """Returns a task that reads one output of the restyle stage and then blocks forever."""

    async def read_first_output():
        async with aclosing(
            gateway._stages[StageName.RESTYLE](stage_inputs, DICTATION_CONFIG)
        ) as outputs:
            await anext(outputs)
            await asyncio.Future()

    return asyncio.create_task(read_first_output())


def run_identity_stage(stage_inputs, config):
    return stage_inputs


async def test_new_streams_are_routed_to_least_loaded_replica_across_gateways(cluster):
    busy, idle = [
        await cluster.start_replica("corrector", stage=run_identity_stage) for _ in range(2)
    ]
    other_gateway = await cluster.start_gateway(corrector=[busy])
    streams = [open_stalled_stream(other_gateway, generate_pauses()) for _ in range(4)]
    await wait_until(lambda: busy.servicer.stream_count == 4)
    gateway = await cluster.start_gateway(corrector=[busy, idle])
    await wait_until(lambda: count_ready_replicas(gateway, "corrector") == 2)
    streams += [open_stalled_stream(gateway, generate_pauses()) for _ in range(6)]
    await wait_until(lambda: busy.servicer.stream_count + idle.servicer.stream_count == 10)
    assert (busy.servicer.stream_count, idle.servicer.stream_count) == (5, 5)
    for stream in streams:  # each cancellation must reach the replica
        stream.cancel()
    await wait_until(lambda: busy.servicer.stream_count + idle.servicer.stream_count == 0)


async def test_stalled_reader_applies_backpressure(cluster):
    replica = await cluster.start_replica("corrector", stage=run_identity_stage)
    gateway = await cluster.start_gateway(corrector=[replica])
    stream = open_stalled_stream(gateway, generate_pauses(produced_items := []))
    await wait_until(lambda: replica.received_items.count(LongPause()) > relay.MAX_IN_FLIGHT_ITEMS)
    await asyncio.sleep(0.2)
    assert len(produced_items) == relay.MAX_IN_FLIGHT_ITEMS + 1
    stream.cancel()


async def test_full_replica_rejects_new_streams_but_accepts_failovers(cluster):
    full_replica = await cluster.start_replica("formatter", max_streams=0)
    gateway = await cluster.start_gateway(formatter=[full_replica])
    with pytest.raises(OverloadedError, match="the formatter is at its limit"):
        await format_lines(gateway, "a cough")
    gateway = await cluster.start_gateway(
        formatter=[full_replica, await cluster.start_replica("formatter", match_nth_final(1))]
    )
    await wait_until(lambda: count_ready_replicas(gateway, "formatter") == 2)
    assert await format_lines(gateway, "a cough") == ["A cough"]


async def test_draining_replica_finishes_open_streams_and_is_not_ready(cluster):
    replica = await cluster.start_replica("formatter", drain_seconds=30)
    gateway, resumed = await cluster.start_gateway(formatter=[replica]), asyncio.Event()

    async def generate_paced_inputs():
        for item in build_recognizer_outputs("a cough", "no fever"):
            yield item
            await resumed.wait()

    outputs = gateway._stages[StageName.FORMAT](generate_paced_inputs(), DICTATION_CONFIG)
    await anext(outputs)
    replica.start_shutdown()
    await wait_until(lambda: not count_ready_replicas(gateway, "formatter"))
    resumed.set()
    assert filter_finals([item async for item in outputs])[0].text == " no fever"


@pytest.mark.parametrize(
    ("error", "expected_type", "message"),
    [
        (ModelError("no such model"), ModelError, "no such model"),
        (KeyError("warfarin"), Exception, "^internal error: KeyError$"),
    ],
)
async def test_stage_error_is_relayed_without_transcript_text(
    cluster, error, expected_type, message
):
    async def raise_error_on_result(stage_inputs, config):
        async for item in stage_inputs:
            if isinstance(item, RecognitionResult):
                raise error
            yield item

    gateway = await cluster.start_gateway(
        formatter=[await cluster.start_replica("formatter", stage=raise_error_on_result)]
    )
    with pytest.raises(expected_type, match=message):
        await format_lines(gateway, *["a cough"] * 50)


async def test_finals_precede_audio_input_error(cluster):
    async def generate_truncated_audio():
        yield encode_pcm(build_speech("dose"))
        raise InvalidInputError("cut off")

    gateway = await cluster.start_gateway(
        **{role: [await cluster.start_replica(role)] for role in ("recognizer", "formatter")}
    )
    items = []
    with pytest.raises(InvalidInputError, match="cut off"):
        async for item in gateway.run(DICTATION_CONFIG, generate_truncated_audio()):
            items.append(item)
    assert "25 mg" in filter_finals(items)[0].text


async def test_mutual_tls_rejects_untrusted_clients_and_reloads_certificates(cluster, tmp_path):
    authority, other_authority = trustme.CA(), trustme.CA()
    tls_directory = write_certificates(tmp_path / "trusted", authority)
    replica = await cluster.start_replica("formatter", mesh_tls_dir=tls_directory)
    untrusted_directory = write_certificates(tmp_path / "untrusted", other_authority, authority)
    rejected_gateways = [
        cluster.start_gateway({"mesh_tls_dir": directory}, formatter=[replica])
        for directory in (untrusted_directory, None)
    ]
    for gateway in await asyncio.gather(*rejected_gateways):
        assert not count_ready_replicas(gateway, "formatter")
    for issuer in authority, other_authority:
        write_certificates(tls_directory, issuer)
        gateway = await cluster.start_gateway({"mesh_tls_dir": tls_directory}, formatter=[replica])
        assert await format_lines(gateway, "a cough")


async def test_non_loopback_address_requires_tls(cluster, settings):
    with pytest.raises(InvalidInputError, match="STAPES_MESH_TLS_DIR"):
        await cluster.start_replica("formatter", listen="0.0.0.0:0")
    with pytest.raises(InvalidInputError, match="STAPES_MESH_TLS_DIR"):
        Pipeline(settings.model_copy(update={"formatter_address": "formatter.invalid:50051"}))
