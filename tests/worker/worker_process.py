"""Runs a worker. Its job raises SIGKILL if `sys.argv[1]` is "crash", and otherwise hangs."""

import asyncio
import os
import signal
import sys

from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from stapes.worker.worker import Worker, WorkerConfig


async def simulate_job_fault(config, audio, report_progress, load_profile):
    if sys.argv[1] == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    report_progress(1)
    await asyncio.Event().wait()


worker_config = WorkerConfig(heartbeat_interval_seconds=0.02)
asyncio.run(Worker(Store(StoreSettings()), simulate_job_fault, worker_config).run())
