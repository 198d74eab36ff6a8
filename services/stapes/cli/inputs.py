"""Reads and iterates over a command's input files."""

import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import typer

from stapes.cli.output import print_message
from stapes.errors import InvalidInputError, StateError
from stapes.protocol.messages import CHUNK_BYTES, read_chunks

T = TypeVar("T")
STDIN = Path("-")


def get_input_name(file: Path) -> str:
    return "stdin" if file == STDIN else str(file)


def read_input_chunks(file: Path) -> Iterator[bytes]:
    """Returns the byte chunks of `file` or stdin; raises if a file exceeds an audio limit."""
    from stapes.audio.container import probe_duration

    if file == STDIN:
        return iter(lambda: os.read(0, CHUNK_BYTES), b"")
    probe_duration(file)
    return read_chunks(file)


def process_files(files: Sequence[Path], process_file: Callable[[Path], None]) -> None:
    """Calls `process_file` on each of `files`. Exits with status 1 if any file was invalid."""
    has_failed = False
    for file in files:
        try:
            process_file(file)
        except (InvalidInputError, StateError) as error:
            print_message(f"{get_input_name(file)}: {error}")
            has_failed = True
    if has_failed:
        raise typer.Exit(1)


def prefetch_results(
    files: Sequence[Path], get_results: Callable[[Path], Iterable[T]], concurrency: int
) -> Iterator[Iterator[T]]:
    """Yields the results of `get_results` as one iterator per file, in the order of `files`.

    Up to `concurrency` files are processed at a time, each in its own thread.
    """
    pending: deque[Iterator[T]] = deque()
    for file in files:
        pending.append(_iterate_in_thread(get_results, file))
        if len(pending) == concurrency:
            yield pending.popleft()
    yield from pending


def _iterate_in_thread(get_results: Callable[[Path], Iterable[T]], file: Path) -> Iterator[T]:
    results: queue.SimpleQueue[T | Exception | None] = queue.SimpleQueue()

    def produce_results() -> None:
        try:
            for result in get_results(file):
                results.put(result)
            results.put(None)
        except Exception as error:
            results.put(error)

    def consume_results() -> Iterator[T]:
        while (result := results.get()) is not None:
            if isinstance(result, Exception):
                raise result
            yield result

    threading.Thread(target=produce_results, name="file", daemon=True).start()
    return consume_results()
