"""Replica selection and the retry policy, shared by the mesh's pools and Triton's."""

import random
import time
from collections.abc import Collection, Iterable
from typing import Generic, Protocol, TypeVar

from stapes.errors import StapesError

RETRY_INTERVAL_SECONDS = 0.2  # between rounds


class LoadedReplica(Protocol):
    @property
    def load(self) -> tuple[int, ...]: ...


R = TypeVar("R", bound=LoadedReplica)


def select_replica(replicas: Iterable[R], excluded_replicas: Collection[R] = ()) -> R | None:
    """Returns the least-loaded replica not in `excluded_replicas`, or None. Ties break randomly."""
    candidates = (replica for replica in replicas if replica not in excluded_replicas)
    return min(candidates, key=lambda replica: (replica.load, random.random()), default=None)


class RetryPolicy(Generic[R]):
    """Tracks the failed replicas of each retry round, and allows rounds for `timeout_seconds`."""

    def __init__(self, timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds
        self.failures: dict[R, StapesError] = {}  # of the current round
        self.deadline: float | None = None  # set when the first round ends

    def start_next_round(self) -> bool:
        """Clears `failures`, and returns whether the deadline allows another round."""
        self.failures.clear()
        self.deadline = self.deadline or time.monotonic() + self.timeout_seconds
        return time.monotonic() < self.deadline
