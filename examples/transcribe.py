"""Transcribes a recorded conversation as a batch job, prints it by speaker, and deletes it."""

import os
import sys

from stapes.client import Client

with Client(os.environ.get("STAPES_SERVER", "127.0.0.1:50051")) as client:
    job = client.interactions.submit(sys.argv[1], patient_id="p-17")
    for segment in client.interactions.wait(job.id).segments:
        print(f"{segment.speaker}: {segment.text.strip()}")
    client.interactions.delete(job.id)
