"""Times each workload through each interface, on one server and on the mesh.

python -m loadtests.performance.interface_latency DICTATIONS CONVERSATIONS
    [--seconds 60] [--only WORKLOAD...] [--mesh]

The clips and texts of the two manifests are concatenated to --seconds. The interfaces are
interleaved, so that changes in machine load affect all of them equally. The command line runs an
embedded pipeline, and its time includes start-up.
"""

import argparse
import json
import subprocess
import threading
import time
import wave
from collections.abc import Callable
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from google.protobuf.json_format import MessageToDict
from websockets.sync.client import connect

from loadtests.harness.local_mesh import LocalMesh
from loadtests.harness.server import (
    RAW_AUDIO,
    STAPES_EXECUTABLE,
    encode_pcm,
    load_audio,
    run_server,
)
from stapes.client import Client, ConversationConfig, DictationConfig, Keyterm, Start
from stapes.core.transcript import SAMPLE_RATE, to_samples
from stapes.evaluation import Clip, read_manifest
from stapes.v1.notes_pb2 import Source

FRAME_BYTES = 3200  # 100 ms, as from a microphone, but sent without pacing
WORDS_PER_SECOND = 2.5
WORKLOADS = ("dictation", "keyterms", "conversation", "batch", "formatting", "entities")
Interfaces = dict[str, Callable[[], str]]


def write_workload_audio(clips: list[Clip], duration_seconds: float, wav_path: Path) -> list[bytes]:
    """Writes `duration_seconds` of `clips` to `wav_path`, and returns the audio as PCM frames."""
    audio = np.concatenate([load_audio(clip.audio) for clip in clips])
    data = encode_pcm(np.resize(audio, to_samples(duration_seconds)))
    with wave.open(str(wav_path), "wb") as writer:
        writer.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        writer.writeframes(data)
    return [data[i : i + FRAME_BYTES] for i in range(0, len(data), FRAME_BYTES)]


def build_workload_text(texts: list[str], duration_seconds: float) -> str:
    return " ".join(
        islice(cycle(" ".join(texts).split()), round(duration_seconds * WORDS_PER_SECOND))
    )


def call_cli(*arguments: str | Path, stdin_text: str = "") -> dict:
    command = [STAPES_EXECUTABLE, *arguments, "--format", "json"]
    return json.loads(
        subprocess.run(command, input=stdin_text.encode(), capture_output=True).stdout
    )


def read_final_text(stream) -> str:
    with stream:
        return "".join(response.segment.text for response in stream if response.segment.is_final)


def transcribe_via_websocket(url: str, first_message: dict, frames: list[bytes]) -> str:
    def send_frames() -> None:
        for frame in (json.dumps(first_message), *frames, '{"end": {}}'):
            socket.send(frame)

    with connect(url.replace("http", "ws", 1), proxy=None, ping_interval=None) as socket:
        threading.Thread(target=send_frames).start()
        segments = [json.loads(frame).get("segment", {}) for frame in socket]
    return "".join(segment.get("text", "") for segment in segments if segment.get("isFinal"))


def transcribe_via_rest(http_client: httpx.Client, audio: bytes) -> str:
    interaction = http_client.post("/transcripts", content=audio).json()["interaction"]
    path = f"/transcripts/{interaction['id']}"
    http_client.get(f"{path}/watch")
    return http_client.get(f"{path}/transcript").json()["transcript"].get("text", "")


def transcribe_via_openai(http_client: httpx.Client, audio: bytes) -> str:
    return http_client.post("/v1/audio/transcriptions", files={"file": audio}).json()["text"]


def build_interface_calls(
    workload: str,
    client: Client,
    http_client: httpx.Client,
    clips: list[Clip],
    duration_seconds: float,
    work_directory: Path,
) -> Interfaces:
    url, file = str(http_client.base_url), work_directory / "audio.wav"
    if workload == "formatting":
        text = build_workload_text([clip.spoken for clip in clips], duration_seconds)
        return {
            "gRPC": lambda: client.format(text).text,
            "REST": lambda: http_client.post("/format", json={"text": text}).json()["transcript"][
                "text"
            ],
            "command line": lambda: call_cli("format", stdin_text=text)["text"],
        }
    if workload == "entities":
        text = build_workload_text([clip.text for clip in clips], duration_seconds)
        request = {"source": {"text": text}}

        def format_entities(response: dict) -> str:
            return str([entity["text"] for entity in response.get("entities", ())])

        return {
            "gRPC": lambda: str(
                [e.text for e in client.notes.entities(Source(text=text)).entities]
            ),
            "REST": lambda: format_entities(http_client.post("/entities", json=request).json()),
            "command line": lambda: format_entities(call_cli("entities", stdin_text=text)),
        }
    frames, jobs = write_workload_audio(clips, duration_seconds, file), client.interactions
    if workload == "batch":
        return {
            "gRPC": lambda: jobs.wait(jobs.submit(file).id).text,
            "REST": lambda: transcribe_via_rest(http_client, file.read_bytes()),
            "OpenAI": lambda: transcribe_via_openai(http_client, file.read_bytes()),
            "command line": lambda: call_cli("transcribe", file)["text"],
        }
    if workload == "conversation":
        start = Start(config=ConversationConfig(raw_audio=RAW_AUDIO))
        return {
            "gRPC": lambda: read_final_text(client.converse(start, frames)),
            "WebSocket": lambda: transcribe_via_websocket(
                f"{url}/streams", {"start": MessageToDict(start)}, frames
            ),
        }
    terms = sorted(
        {t for clip in clips for t in clip.medical_terms} if workload == "keyterms" else ()
    )
    (work_directory / "terms.txt").write_text("\n".join(terms), encoding="utf-8")
    keyterm_options = ["--keyterms", work_directory / "terms.txt"] if terms else []
    config = DictationConfig(
        raw_audio=RAW_AUDIO, recorded=True, keyterms=[Keyterm(text=t) for t in terms]
    )
    return {
        "gRPC": lambda: read_final_text(client.stream(config, frames)),
        "WebSocket": lambda: transcribe_via_websocket(
            f"{url}/transcribe", {"config": MessageToDict(config)}, frames
        ),
        "command line": lambda: call_cli("dictate", file, *keyterm_options)["text"],
    }


def compare_interfaces(workload: str, calls_by_interface: Interfaces, round_count: int) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in calls_by_interface}
    texts = set()
    for round_index in range(round_count):
        for name in list(calls_by_interface)[:: -1 if round_index % 2 else 1]:
            start_time = time.perf_counter()
            texts.add(calls_by_interface[name]())
            seconds[name].append(time.perf_counter() - start_time)
    times = ", ".join(f"{name} {median(durations):.3f} s" for name, durations in seconds.items())
    print(
        f"{workload}: {times}; {'the same text' if len(texts) == 1 else 'TEXTS DIFFER'}", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dictations", type=Path)
    parser.add_argument("conversations", type=Path)
    parser.add_argument("--seconds", type=float, nargs="+", default=[60])
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--mesh", action="store_true", help="also time gRPC through the mesh")
    options = parser.parse_args()
    dictations, conversations = map(read_manifest, (options.dictations, options.conversations))
    with ExitStack() as stack:
        enter = stack.enter_context
        directory, server = Path(enter(TemporaryDirectory())), enter(run_server())
        http_client = enter(httpx.Client(base_url=server.http_url, timeout=None, trust_env=False))
        clients = [enter(Client(server.address))]
        if options.mesh:
            mesh = enter(
                LocalMesh(directory, environment={"STAPES_DATA_DIR": str(directory / "data")})
            )
            clients.append(enter(Client(mesh.address)))
        for workload in options.only:
            clips = (
                conversations if workload in ("conversation", "batch", "entities") else dictations
            )
            for client in clients:
                build_interface_calls(workload, client, http_client, clips, 10, directory)[
                    "gRPC"
                ]()  # warm-up
            for seconds in options.seconds:
                calls, *mesh_calls = (
                    build_interface_calls(workload, c, http_client, clips, seconds, directory)
                    for c in clients
                )
                if mesh_calls:
                    calls["mesh"] = mesh_calls[0]["gRPC"]
                compare_interfaces(f"{workload}, {seconds:g} s", calls, options.rounds)


if __name__ == "__main__":
    main()
