"""Transcribes a file with the OpenAI client, which needs only a different base URL."""

import os
import sys
from pathlib import Path

from openai import OpenAI

client = OpenAI(
    base_url=os.environ.get("STAPES_URL", "http://127.0.0.1:8080") + "/v1",
    api_key=os.environ.get("STAPES_API_KEY", "none"),
)
print(client.audio.transcriptions.create(file=Path(sys.argv[1]), model="stapes-dictation").text)
