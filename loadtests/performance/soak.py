"""Runs a soak test that fails if the server leaks memory, files, tasks, streams or threads.

python -m loadtests.performance.soak [--minutes 30] [--callers 6]

Each caller dictates, converses or uploads, over gRPC or WebSocket, with raw or compressed audio.
It then ends normally, cancels, stalls until the idle timeout, or drops its connection.
"""

import argparse
import json
import logging
import random
import socket
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import psutil
from google.protobuf.json_format import MessageToJson
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from loadtests.harness.server import RAW_AUDIO, ServerInfo, encode_pcm, load_audio, run_server
from loadtests.load.speech import SAMPLE_CLIP
from loadtests.load.usage import scrape_metrics
from stapes.client import ConversationConfig, DictationConfig, Start
from stapes.client.channel import open_channel
from stapes.v1.conversation_pb2 import ConverseRequest
from stapes.v1.dictation_pb2 import DictateRequest
from stapes.v1.interaction_pb2 import UploadAudioRequest

IDLE_TIMEOUT_SECONDS = 3  # after which the server closes a stalled call
CHUNK_COUNT = 20  # the sample is sent in this many chunks, in real time
MAX_GROWTH_RATIO = 1.05  # of memory, from the middle of the run to its end
WEBSOCKET_PATHS = {
    "/stapes.v1.DictationService/Dictate": "/transcribe",
    "/stapes.v1.ConversationService/Converse": "/streams",
    "/stapes.v1.InteractionService/UploadAudio": None,
}


def generate_request_messages(method: str, termination_mode: str, rng: random.Random) -> Iterator:
    raw_audio = rng.choice([RAW_AUDIO, None])
    audio = (
        encode_pcm(load_audio(SAMPLE_CLIP.audio)) if raw_audio else SAMPLE_CLIP.audio.read_bytes()
    )
    fields = {"raw_audio": raw_audio, "interim_results": rng.random() < 0.2}
    if method.endswith("Dictate"):
        first_message = DictateRequest(config=DictationConfig(**fields))
    elif method.endswith("Converse"):
        first_message = ConverseRequest(start=Start(config=ConversationConfig(**fields)))
    else:
        first_message = UploadAudioRequest(header={"raw_audio": raw_audio})
    yield first_message
    chunk_bytes = -(-len(audio) // CHUNK_COUNT)
    for index in range(
        CHUNK_COUNT if termination_mode == "ends" else rng.randrange(CHUNK_COUNT // 2)
    ):
        yield type(first_message)(audio=audio[index * chunk_bytes : (index + 1) * chunk_bytes])
        time.sleep(0.5)
    if termination_mode == "ends":
        yield type(first_message)(end={})
    elif termination_mode == "stalls":
        time.sleep(IDLE_TIMEOUT_SECONDS + 1)


def call_grpc(server: ServerInfo, method: str, termination_mode: str, rng: random.Random) -> None:
    def generate_requests() -> Iterator[bytes]:
        yield from (
            message.SerializeToString()
            for message in generate_request_messages(method, termination_mode, rng)
        )
        time.sleep(0.1)
        if termination_mode != "ends":
            call.cancel() if termination_mode == "cancels" else channel.close()

    with open_channel(server.address, None, None) as channel, suppress(grpc.RpcError):
        call = channel.stream_stream(method)(generate_requests(), timeout=120)
        list(call)


def call_websocket(
    server: ServerInfo, method: str, termination_mode: str, rng: random.Random
) -> None:
    url = server.http_url.replace("http", "ws", 1) + WEBSOCKET_PATHS[method]
    with (
        connect(url, proxy=None, max_queue=None) as connection,
        suppress(ConnectionClosed, OSError),
    ):
        for message in generate_request_messages(method, termination_mode, rng):
            connection.send(message.audio or MessageToJson(message))
        if termination_mode == "disconnects":
            connection.socket.shutdown(socket.SHUT_RDWR)
        elif termination_mode == "ends":
            list(connection)


def run_caller(server: ServerInfo, random_seed: int, deadline: float, call_counts: Counter) -> None:
    rng = random.Random(random_seed)
    while time.monotonic() < deadline:
        method = rng.choice(list(WEBSOCKET_PATHS))
        termination_mode = rng.choices(["ends", "cancels", "stalls", "disconnects"], [1, 3, 2, 3])[
            0
        ]
        transport = (
            rng.choice([call_grpc, call_websocket]) if WEBSOCKET_PATHS[method] else call_grpc
        )
        transport(server, method, termination_mode, rng)
        call_counts[termination_mode] += 1


def measure_idle_usage(server: ServerInfo) -> dict[str, int]:
    time.sleep(2 * IDLE_TIMEOUT_SECONDS)
    metrics = scrape_metrics([server.metrics_url])
    return {
        "megabytes": round(metrics["process_resident_memory_bytes"] / 2**20),
        "files": round(metrics["process_open_fds"]),
        "tasks": round(metrics["stapes_tasks"]),
        "streams": round(metrics["stapes_active_streams"]),
        "threads": psutil.Process(server.pid).num_threads(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--callers", type=int, default=6)
    options = parser.parse_args()
    logging.getLogger("websockets").setLevel(logging.CRITICAL)  # it logs each dropped connection
    call_counts, snapshots, round_count = Counter(), [], 6
    with run_server(STAPES_IDLE_SECONDS=str(IDLE_TIMEOUT_SECONDS)) as server:
        for round_index in range(round_count):
            deadline = time.monotonic() + 60 * options.minutes / round_count
            with ThreadPoolExecutor(options.callers) as executor:
                seeds = range(round_index * options.callers, (round_index + 1) * options.callers)
                list(
                    executor.map(
                        lambda seed, end=deadline: run_caller(server, seed, end, call_counts), seeds
                    )
                )
            snapshots.append(measure_idle_usage(server))
            print(json.dumps({"calls": call_counts.total(), **snapshots[-1]}), flush=True)
    middle, last = snapshots[round_count // 2 - 1], snapshots[-1]
    # The baseline is the middle round, since thread and connection pools fill at the start.
    leaked = [name for name in last if last[name] > middle[name] * MAX_GROWTH_RATIO]
    print(dict(call_counts))
    sys.exit(f"resource usage grew: {', '.join(leaked)}" if leaked else 0)


if __name__ == "__main__":
    main()
