"""Tests that a role's process imports only the services that it runs."""

import signal
import subprocess
import sys

OTHER_SERVICES = {
    f"stapes.{name}" for name in ("gateway", "recognizer", "diarizer", "corrector", "notes")
}
# Runs the installed entry point, and prints the imported modules at exit.
PROGRAM = """
import atexit, sys
from importlib.metadata import entry_points

atexit.register(lambda: print(*sys.modules, flush=True))
entry_points(group="console_scripts")["stapes"].load()()
"""


def test_formatter_process_imports_no_other_service():
    command = [sys.executable, "-c", PROGRAM, "serve", "formatter", "--listen", "127.0.0.1:0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            assert any("listening on" in line for line in process.stderr)
            process.send_signal(signal.SIGTERM)
            modules = set(process.communicate(timeout=60)[0].split())
        finally:
            process.kill()
    assert "stapes.formatter" in modules
    assert modules & OTHER_SERVICES == set()
