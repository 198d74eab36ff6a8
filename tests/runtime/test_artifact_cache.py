import subprocess
import sys

import pytest

from stapes.errors import ModelError
from stapes.runtime.artifact_cache import get_or_build_directory

BUILDER_PROGRAM = """
import sys
from pathlib import Path
from stapes.runtime.artifact_cache import get_or_build_directory

def write_artifact(directory):
    (directory / "first half").touch()
    print("building", flush=True)
    sys.stdin.readline()
    (directory / "second half").touch()

print("started", flush=True)
directory = get_or_build_directory(Path(sys.argv[1]), write_artifact)
print(*sorted(path.name for path in directory.iterdir()), sep=", ")
"""


def start_builder_process(directory):
    command = [sys.executable, "-c", BUILDER_PROGRAM, directory]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "started\n"
    return process


def write_empty_file(directory):
    (directory / "file").touch()


def test_concurrent_processes_build_artifact_once(tmp_path):
    with start_builder_process(tmp_path / "model") as first:
        assert first.stdout.readline() == "building\n"
        with start_builder_process(tmp_path / "model") as second:
            with pytest.raises(subprocess.TimeoutExpired):
                second.wait(0.5)
            outputs = [process.communicate("\n", timeout=30)[0] for process in (first, second)]
    assert outputs == ["first half, second half\n"] * 2


def test_killed_build_restarts_in_empty_directory(tmp_path):
    with start_builder_process(tmp_path / "model") as process:
        assert process.stdout.readline() == "building\n"
        process.kill()
    assert not (tmp_path / "model").exists()
    directory = get_or_build_directory(tmp_path / "model", write_empty_file)
    assert [path.name for path in directory.iterdir()] == ["file"]


def test_failed_build_leaves_no_directory(tmp_path):
    def interrupt_build(directory):
        write_empty_file(directory)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        get_or_build_directory(tmp_path / "model", interrupt_build)
    assert not any(path.is_dir() for path in tmp_path.iterdir())


def test_unwritable_cache_error_names_path(tmp_path):
    write_empty_file(tmp_path)
    with pytest.raises(ModelError, match=r"cannot write .*file"):
        get_or_build_directory(tmp_path / "file" / "model", write_empty_file)
