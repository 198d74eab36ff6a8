"""Runs `stapes` commands and servers for the benchmarks, and loads and encodes audio."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from stapes.audio.container import decode_container
from stapes.client import RawAudio
from stapes.core.acoustic import Samples
from stapes.core.transcript import SAMPLE_RATE

STAPES_EXECUTABLE = Path(sys.executable).with_name("stapes")
RAW_AUDIO = RawAudio(sample_rate=SAMPLE_RATE)


@dataclass(frozen=True)
class CliResult:
    elapsed_seconds: float
    first_text_seconds: float
    peak_megabytes: float
    output: bytes


def run_cli(*arguments: str | Path) -> CliResult:
    """Runs `stapes` with `arguments` until it exits, and returns its output, memory and timings.

    Raises `SystemExit` if the exit status is not 0.
    """
    start_time = time.perf_counter()
    process = subprocess.Popen(
        [STAPES_EXECUTABLE, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    first_byte = process.stdout.read(1)
    first_text_seconds = time.perf_counter() - start_time
    output = first_byte + process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"stapes {arguments[0]} failed with wait status {status}")
    return CliResult(
        time.perf_counter() - start_time, first_text_seconds, usage.ru_maxrss / 1024, output
    )


@dataclass(frozen=True)
class ServerInfo:
    address: str
    http_url: str
    metrics_url: str
    pid: int


@contextmanager
def run_server(role: str = "all", **environment: str) -> Iterator[ServerInfo]:
    """Runs `stapes serve` as `role` with a temporary store, and yields its addresses and PID.

    Waits until the server listens. Raises `SystemExit` if it exits before that.
    """
    port_options = [
        part for name in ("--listen", "--http", "--monitor") for part in (name, "127.0.0.1:0")
    ]
    with TemporaryDirectory() as data_directory, Path(data_directory, "log").open("w") as log:
        process = subprocess.Popen(
            [STAPES_EXECUTABLE, "serve", role, *port_options],
            stderr=log,
            env={**os.environ, "STAPES_DATA_DIR": data_directory, **environment},
        )
        try:
            while "listening on" not in (log_text := Path(log.name).read_text()):
                if process.poll() is not None:
                    raise SystemExit(log_text)
                time.sleep(0.05)
            addresses = dict(
                re.findall(r'(listening|console|metrics) (?:on|at) ([^\s"]+)', log_text)
            )
            metrics_url = f"http://{addresses['metrics']}/metrics"
            yield ServerInfo(
                addresses["listening"], addresses.get("console", ""), metrics_url, process.pid
            )
        finally:
            process.terminate()
            process.wait()


@contextmanager
def run_default_server() -> Iterator[str]:
    with run_server() as server:
        yield server.address


def load_audio(path: Path) -> Samples:
    return np.concatenate(list(decode_container(iter([path.read_bytes()]))))


def encode_pcm(audio: Samples) -> bytes:
    return (audio.clip(-1, 1) * 32767).astype("<i2").tobytes()
