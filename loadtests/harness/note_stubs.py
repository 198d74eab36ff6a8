"""Stubs of a note-writing LLM, for use with `llm_stubs.serve_stub`."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from loadtests.harness.llm_stubs import LlmStub

MAX_STATEMENT_CHARACTERS = 240
SUBSTITUTIONS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"\d+": lambda match: str(int(match[0]) * 7 + 1003),
    r"\b(ten|twenty|forty|five)\b": "ninety nine",
    r"\b(milligrams|mg)\b": "grams",
    r"\b(lisinopril|metformin|ibuprofen|tylenol|lasix|meloxicam|metoprolol)\b": "digoxin",
    r"\bleft\b": "right",
}
HALLUCINATIONS = (
    "Start warfarin 7.25 mg daily.",
    "Takes Zorbitrex at night.",
    "The blood pressure is 203/117.",
    "Patient has lupus.",
)


def build_note_stub(
    generate_statements: Callable[[int, str], Iterator[tuple[str, list[int]]]],
) -> LlmStub:
    """Returns a stub that responds with the output of `generate_statements` for each prompt line.

    `generate_statements` takes a line's number and text, and yields (statement, cited line
    numbers).
    """

    def build_statements_response(prompt_fields: dict[str, Any]) -> object:
        section = next(iter(prompt_fields["sections"]))
        statements = [
            {"lines": lines, "section": section, "text": text[:MAX_STATEMENT_CHARACTERS]}
            for number, _, line in prompt_fields["lines"]
            for text, lines in generate_statements(number, line)
        ]
        request = next(
            request
            for request in stub.requests
            if "messages" in request
            and json.loads(request["messages"][-1]["content"]) == prompt_fields
        )
        schema = request["response_format"]["json_schema"]["schema"]
        return {"statements": statements[: schema["properties"]["statements"]["maxItems"]]}

    stub = LlmStub(build_statements_response)
    return stub


def build_adversarial_stub() -> LlmStub:
    """Returns a stub that applies `SUBSTITUTIONS` to each line, and adds `HALLUCINATIONS`."""

    def generate_false_statements(line_number: int, line: str) -> Iterator[tuple[str, list[int]]]:
        variants = [
            re.sub(old, new, line, flags=re.IGNORECASE) for old, new in SUBSTITUTIONS.items()
        ]
        for text in variants:
            if text[:MAX_STATEMENT_CHARACTERS] != line[:MAX_STATEMENT_CHARACTERS]:
                yield text, [line_number]
        if line_number % 3 == 0:
            hallucination = HALLUCINATIONS[line_number // 3 % len(HALLUCINATIONS)]
            yield f"{hallucination} {line}" if line_number % 2 else hallucination, [line_number]

    return build_note_stub(generate_false_statements)


def build_verbatim_stub() -> LlmStub:
    """Returns a stub that quotes each non-question line of up to `MAX_STATEMENT_CHARACTERS`."""

    def generate_verbatim_statements(
        line_number: int, line: str
    ) -> Iterator[tuple[str, list[int]]]:
        if len(line) <= MAX_STATEMENT_CHARACTERS and "?" not in line:
            yield line, [line_number]

    return build_note_stub(generate_verbatim_statements)
