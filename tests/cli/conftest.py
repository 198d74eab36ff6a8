import os
import subprocess

import pytest

from loadtests.harness.server import STAPES_EXECUTABLE


@pytest.fixture
def start_stapes():
    """Yields a function that starts `stapes` and returns its process, which teardown kills."""
    processes = []

    def start_process(*arguments, env=None, **overrides):
        popen_options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | overrides
        processes.append(
            subprocess.Popen(
                [STAPES_EXECUTABLE, *arguments], env=os.environ | (env or {}), **popen_options
            )
        )
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def run(start_stapes):
    """Returns a function that runs `stapes` and returns (exit status, stdout, stderr lines)."""

    def run_process(*arguments, input=b"", **options):
        process = start_stapes(*arguments, **options)
        stdout, stderr = process.communicate(input, timeout=120)
        return process.returncode, (stdout or b"").decode(), stderr.decode().splitlines()

    return run_process
