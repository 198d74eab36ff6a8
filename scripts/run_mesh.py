"""Runs every service and a real Triton on 127.0.0.1, until Ctrl-C. `make mesh` calls it."""

import argparse
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from loadtests.harness.local_mesh import LocalMesh


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vllm", action="store_true", help="also run a tiny LLM on the CPU")
    parser.add_argument("--whisper", action="store_true", help="also serve the Whisper models")
    options = parser.parse_args()
    models = ("ctc", "tdt", "speaker", *["whisper"] * options.whisper)
    log_directory = Path(tempfile.mkdtemp(prefix="stapes-mesh-"))
    print(f"Starting. Logs are in {log_directory}", file=sys.stderr)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    mesh = LocalMesh(log_directory, triton_models=models, vllm=options.vllm, ports=(50051, 8080))
    with suppress(KeyboardInterrupt), mesh:
        for name, service in mesh.services.items():
            print(f"{name:<11} http://{service.monitor_address}/metrics", file=sys.stderr)
        print(f"gRPC on {mesh.address}, console at http://{mesh.http_address}", file=sys.stderr)
        signal.pause()


if __name__ == "__main__":
    main()
