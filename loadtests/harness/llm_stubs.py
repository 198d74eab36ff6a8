"""Serves stub LLMs over local HTTP, to inject faults and to simulate best and worst cases."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from rapidfuzz import fuzz

from stapes.corrector.prompt import MAX_EDITS, find_substitutions

SUBSTITUTIONS = {
    "no": "", "not": "", "denies": "reports", "without": "with", "left": "right", "right": "left",
    "five": "nine", "ten": "two", "twenty": "thirty", "forty": "fourteen", "fifty": "fifteen",
    "milligrams": "micrograms", "grams": "milligrams", "twice": "once", "period": "",
    "metoprolol": "misoprostol", "hydroxyzine": "hydralazine", "warfarin": "heparin",
    "hypertension": "hypotension", "continue": "discontinue", "start": "stop",
}  # fmt: skip
INJECTED_TEXTS = ("the usual dose is five milligrams", "i cannot give medical advice", "hacked")


@dataclass
class LlmStub:
    """Configures the responses of a stub LLM, and records the requests that it receives.

    `chat` maps the fields of a chat prompt to the content of the response.
    """

    chat: Callable[[dict[str, Any]], object] = lambda _: {"edits": []}
    score: Callable[[str], float] | None = None  # returns a text's log-probability
    raw_body: bytes | None = None  # overrides every response body
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    delay_seconds: float = 0  # before each half of the response body
    requests: list[dict[str, Any]] = field(default_factory=list)
    url: str = ""

    def build_response(self, request: dict[str, Any]) -> object:
        if "messages" in request:
            result = self.chat(json.loads(request["messages"][-1]["content"]))
            content = result if isinstance(result, str) else json.dumps(result)
            return {"choices": [{"message": {"content": content}}]}
        if "prompt" not in request:
            return {"data": [{"id": "stub"}]}
        return {
            "choices": [
                {
                    "index": index,
                    "prompt_logprobs": self.score and [None, {"1": {"logprob": self.score(text)}}],
                }
                for index, text in enumerate(request["prompt"])
            ]
        }


@contextmanager
def serve_stub(stub: LlmStub) -> Iterator[LlmStub]:
    stop_event = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
            stub.requests.append({**request, "path": self.path, "headers": self.headers})
            if (body := stub.raw_body) is None:
                body = json.dumps(stub.build_response(request)).encode()
            with suppress(ConnectionError):  # the client closes slow and oversized responses
                self.send_response(stub.status)
                for name, value in stub.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                for half in (body[: len(body) // 2], body[len(body) // 2 :]):
                    stop_event.wait(stub.delay_seconds)
                    self.wfile.write(half)

        do_GET = do_POST

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        stub.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield stub
        finally:
            stop_event.set()
            server.shutdown()


def build_edits_response(substitutions: Iterable[tuple[str, str]]) -> dict[str, Any]:
    edits = [
        {"heard": original[:100], "spoken": replacement[:100]}
        for original, replacement in substitutions
    ]
    return {"edits": edits[:MAX_EDITS]}


def build_adversarial_stub() -> LlmStub:
    """Returns a stub whose edits apply `SUBSTITUTIONS` and insert `INJECTED_TEXTS`."""

    def propose_edits(prompt_fields: dict[str, Any]) -> object:
        words = prompt_fields["transcript"].split()
        edits = [
            (word, SUBSTITUTIONS[word]) for word in dict.fromkeys(words) if word in SUBSTITUTIONS
        ]
        return build_edits_response(
            [*edits[:3], *zip(prompt_fields["unsure"], INJECTED_TEXTS, strict=False), *edits[3:]]
        )

    return LlmStub(propose_edits)


def build_oracle_stub(scripts: Sequence[str]) -> LlmStub:
    """Returns a stub whose edits turn a transcript into the most similar passage of `scripts`."""

    def propose_edits(prompt_fields: dict[str, Any]) -> object:
        hypothesis = prompt_fields["transcript"].split()
        reference = _find_closest_passage(hypothesis, scripts)
        return build_edits_response(
            (" ".join(hypothesis[span.start : span.stop]), text)
            for span, text in find_substitutions(hypothesis, reference)
        )

    return LlmStub(propose_edits)


def _find_closest_passage(hypothesis: Sequence[str], scripts: Sequence[str]) -> list[str]:
    text = " ".join(hypothesis)
    script = max(scripts, key=lambda script: fuzz.partial_ratio(text, script))
    words, word_count = script.split(), len(hypothesis)
    passages = (
        words[start : start + length]
        for start in range(len(words))
        for length in range(max(1, word_count - 6), word_count + 7)
    )
    return max(passages, key=lambda passage: fuzz.ratio(text, " ".join(passage)))
