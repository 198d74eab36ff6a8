"""Streams a file as a live dictation, and prints each final as it arrives."""

import os
import sys
from pathlib import Path

from stapes.client import Client, DictationConfig, Keyterm

config = DictationConfig(keyterms=[Keyterm(text="GLP-1")])

with (
    Client(os.environ.get("STAPES_SERVER", "127.0.0.1:50051")) as client,
    Path(sys.argv[1]).open("rb") as file,
    client.stream(config, iter(lambda: file.read(4096), b"")) as stream,
):
    for response in stream:
        if response.segment.is_final:
            print(response.segment.text, end="", flush=True)
            for token in response.segment.tokens:
                if token.HasField("review"):
                    print(f"check: {token.text}", file=sys.stderr)
print()
