"""Measures the live stream capacity of one gateway process on one core, without a model.

python -m loadtests.performance.gateway_capacity MANIFEST [--streams N] [--seconds S]

The gateway is pinned to the first core. The other cores run the callers, a real formatter, and a
stub recognizer that simulates an infinitely fast GPU: it emits one word per 0.4 s of audio and
sheds no interims.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
from contextlib import aclosing
from pathlib import Path

import numpy as np

from loadtests.harness.server import run_server
from loadtests.load.run import LoadConfig, run_load
from stapes.audio.manifest import read_manifest
from stapes.core.acoustic import AcousticOutput
from stapes.core.async_streams import Stream
from stapes.core.stages import StageName
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import RecognitionResult, RecognizerInput, RecognizerOutput, Utterance
from stapes.core.transcript import Word, to_samples
from stapes.mesh.server import StageServicer, serve_stages
from stapes.runtime.settings import Settings

WORD_SAMPLES = to_samples(0.4)
STUB_SCRIPT = (
    "import asyncio, loadtests.performance.gateway_capacity as g; asyncio.run(g.serve_recognizer())"
)


async def run_stub_recognizer(
    recognizer_inputs: Stream[RecognizerInput], config: StreamConfig
) -> Stream[RecognizerOutput]:
    async with aclosing(recognizer_inputs):
        async for item in recognizer_inputs:
            if isinstance(item, Utterance):
                starts = range(item.start, item.end - WORD_SAMPLES, WORD_SAMPLES)
                words = tuple(Word("patient", start, start + WORD_SAMPLES) for start in starts)
                yield RecognitionResult(
                    words, AcousticOutput((), np.zeros(0), 0), item, finalized_offset=item.end
                )
            else:
                yield item


async def serve_recognizer() -> None:
    stages = {StageName.RECOGNIZE: run_stub_recognizer}
    servicer = StageServicer("recognizer", stages, sys.maxsize, lambda: True)
    async with serve_stages(servicer, "127.0.0.1:0", Settings()) as address:
        print(address, flush=True)
        await asyncio.to_thread(sys.stdin.read)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    gateway_core, *other_cores = sorted(os.sched_getaffinity(0))
    stream_limit = {"STAPES_MAX_STREAMS": str(options.streams)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    os.sched_setaffinity(0, other_cores)
    with (
        subprocess.Popen([sys.executable, "-c", STUB_SCRIPT], **pipes) as recognizer,
        run_server("formatter", **stream_limit) as formatter,
    ):
        stage_addresses = {
            "STAPES_RECOGNIZER_ADDRESS": recognizer.stdout.readline().strip(),
            "STAPES_FORMATTER_ADDRESS": formatter.address,
        }
        os.sched_setaffinity(0, [gateway_core])
        with run_server("gateway", **stream_limit, **stage_addresses) as gateway:
            os.sched_setaffinity(0, other_cores)
            config = LoadConfig(
                gateway.address, read_manifest(options.manifest), [gateway.metrics_url]
            )
            report = run_load(config, options.streams, options.seconds)
    fields = "admitted", "errors", "first_interim_seconds", "final_seconds", "most_megabytes"
    print(json.dumps({name: report[name] for name in fields}))
    print(f"{report['audio_seconds'] / report['cpu_seconds']:.0f} streams would saturate the core")


if __name__ == "__main__":
    main()
