"""Runs real-time live streams, batch jobs or both against a server, and prints a JSON report.

python -m loadtests.load [ADDRESS] [--manifest FILE] [--streams N] [--jobs N] [--find]

Without ADDRESS it starts a local server. It reads STAPES_API_KEY and STAPES_CA_FILE as the client
does. It exits with status 1 if a call fails or is rejected, or if the latency exceeds --target.
"""

import argparse
import json
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from loadtests.harness.server import run_server
from loadtests.load.report import meets_target, plot_runs
from loadtests.load.run import LoadConfig, run_load
from loadtests.load.speech import SAMPLE_CLIP
from stapes.audio.manifest import read_manifest


def find_max_streams(initial_stream_count: int, run_trial: Callable[[int], bool]) -> int:
    """Returns the highest stream count for which `run_trial` returns True, to within 10%.

    Doubles the count from `initial_stream_count` until a trial fails, and then bisects.
    """
    passing, failing = 0, initial_stream_count
    while run_trial(failing):
        passing, failing = failing, 2 * failing
    while failing - passing > max(1, passing // 10):
        middle = (passing + failing) // 2
        passing, failing = (middle, failing) if run_trial(middle) else (passing, middle)
    return passing


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_argument = parser.add_argument
    add_argument("address", nargs="?")
    add_argument("--manifest", type=Path, help="default: the bundled sample")
    add_argument("--streams", type=int, default=1)
    add_argument("--jobs", type=int, default=0, help="batch jobs, all submitted at the start")
    add_argument("--seconds", type=float, default=60, help="minimum audio duration per caller")
    add_argument("--gap", type=float, default=1, help="seconds of silence after each utterance")
    add_argument("--conversation", action="store_true", help="call Converse instead of Dictate")
    add_argument("--target", type=float, default=1.5, help="maximum p95 final latency, in seconds")
    add_argument(
        "--find", action="store_true", help="find the highest stream count that meets --target"
    )
    add_argument(
        "--metrics", action="append", default=[], help="/metrics URL of a process to monitor"
    )
    add_argument("--plot", type=Path, help="output .png or .svg file")
    options = parser.parse_args()
    if options.streams < options.find or options.jobs < 0 or not options.streams + options.jobs:
        parser.error("--streams must be at least 1, or without --find, --jobs at least 1")
    return options


def main() -> None:
    options, runs = parse_arguments(), []
    clips = read_manifest(options.manifest) if options.manifest else [SAMPLE_CLIP]

    def run_trial(stream_count: int) -> bool:
        fields = options.metrics, options.jobs, options.gap, options.conversation
        runs.append(
            run_load(LoadConfig(options.address, clips, *fields), stream_count, options.seconds)
        )
        print(f"{stream_count} streams: finals {runs[-1]['final_seconds']}", file=sys.stderr)
        return meets_target(runs[-1], options.target)

    with ExitStack() as stack:
        if not options.address:
            server = stack.enter_context(run_server())
            options.address, options.metrics = server.address, [server.metrics_url]
        if options.find:
            result = {"most_streams": (passed := find_max_streams(options.streams, run_trial))}
        else:
            result = {"holds_target": (passed := run_trial(options.streams))}
    print(json.dumps({"target_seconds": options.target, **result, "runs": runs}))
    if options.plot:
        plot_runs(runs, options.target, options.plot)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
