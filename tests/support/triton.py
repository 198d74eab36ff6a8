"""A real Triton on 127.0.0.1, which a test can start, kill and start again.

with TritonServer(tmp_path, "ctc").run_in_background() as triton:
    settings = Settings(triton_address=triton.address)
"""

import os
from pathlib import Path

import httpx
import psutil

from tests.support.polling import wait_until
from tests.support.servers import HOST, ServerProcess, find_free_ports

TRITON_SCRIPT = Path(__file__).parents[2] / "scripts" / "triton.sh"


class TritonServer(ServerProcess):
    def __init__(self, directory, *models, **environment):
        # `models` are the arguments of `stapes models serve`.
        super().__init__(directory)
        self.models, self.environment = models, environment
        self.ports = find_free_ports(3)
        self.address, self.http_address, self.metrics_address = (
            f"{HOST}:{port}" for port in self.ports
        )

    def start(self):
        environment = os.environ | {"TMPDIR": str(self.directory)} | self.environment
        self.spawn_process(
            [TRITON_SCRIPT, "serve", *map(str, self.ports), *self.models], env=environment
        )
        self.wait_until_ready()

    def is_ready(self):
        assert self.process.poll() is None, self.read_log()
        try:
            return httpx.get(
                f"http://{self.http_address}/v2/health/ready", trust_env=False
            ).is_success
        except httpx.TransportError:
            return False

    def wait_until_ready(self):
        # The first start installs Triton and converts the models.
        wait_until(self.is_ready, timeout_seconds=900)

    def get_model_processes(self):
        """Returns the process of each Python model, keyed by model name."""
        descendants = psutil.Process(self.process.pid).children(recursive=True)
        stubs = [child for child in descendants if child.name().startswith("triton_python")]
        return {Path(stub.cmdline()[1]).parents[1].name: stub for stub in stubs}

    def kill(self):
        """Kills Triton's process tree with SIGKILL, and removes its shared memory regions."""
        descendants = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        self.process.wait()
        for process in descendants:
            try:
                process.kill()
            except psutil.NoSuchProcess:
                continue
        for region in Path("/dev/shm").glob(f"stapes_triton_{self.process.pid}_*"):
            region.unlink(missing_ok=True)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def read_log(self):
        return (self.directory / "log").read_text()

    def get_inference_counts(self, model_name):
        """Returns how many requests and how many batches Triton has run for `model_name`."""
        lines = httpx.get(
            f"http://{self.metrics_address}/metrics", trust_env=False
        ).text.splitlines()
        values = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        names = "nv_inference_count", "nv_inference_exec_count"
        return tuple(int(values[f'{name}{{model="{model_name}",version="1"}}']) for name in names)
