"""Polls for a condition that depends on another thread or process."""

import time


def wait_until(condition, timeout_seconds=60, ignored_errors=(), interval_seconds=0.02):
    """Polls `condition` and returns its first truthy result. Raises after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            if result := condition():
                return result
        except ignored_errors:
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(interval_seconds)
