"""Compares the speed and transcripts of the mesh, on a real Triton, with a single process.

python -m loadtests.performance.mesh_overhead dictate|transcribe MANIFEST [--clips N]
"""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from loadtests.harness.local_mesh import LocalMesh
from loadtests.harness.server import run_default_server
from stapes.client import Client
from stapes.evaluation import read_manifest

ROUND_COUNT = 3  # after a warm-up round; the two servers alternate, and the median is reported


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["dictate", "transcribe"])
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--clips", type=int, help="use only the first N clips")
    options = parser.parse_args()
    files = [clip.audio for clip in read_manifest(options.manifest)][: options.clips]

    def transcribe_file(client: Client, file: Path) -> str:
        if options.command == "dictate":
            return client.dictate(file).text
        return client.interactions.wait(client.interactions.submit(file).id).text

    with (
        TemporaryDirectory() as directory,
        LocalMesh(Path(directory), environment={"STAPES_DATA_DIR": f"{directory}/data"}) as mesh,
        run_default_server() as single_address,
    ):
        durations_by_address, texts = {single_address: [], mesh.address: []}, {}
        for _ in range(1 + ROUND_COUNT):
            for address, durations in durations_by_address.items():
                with Client(address) as client:
                    start_time = time.perf_counter()
                    texts[address] = [transcribe_file(client, file) for file in files]
                    durations.append(time.perf_counter() - start_time)
    single_seconds, mesh_seconds = (
        median(durations[1:]) for durations in durations_by_address.values()
    )
    match_count = sum(a == b for a, b in zip(*texts.values(), strict=True))
    overhead = mesh_seconds / single_seconds - 1
    print(f"one process {single_seconds:.2f} s, mesh {mesh_seconds:.2f} s ({overhead:+.1%})")
    print(f"{match_count} of {len(files)} transcripts are identical")


if __name__ == "__main__":
    main()
