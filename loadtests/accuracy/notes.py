"""Measures hallucinations and reference coverage in notes generated from ACI-Bench dialogues.

Hallucinations are detected independently of the verifier under test, by comparing drug names,
digits and number words.
"""

import argparse
import asyncio
import csv
import re
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

from num2words import num2words

from loadtests.harness import note_stubs
from loadtests.harness.llm_stubs import serve_stub
from stapes.language.lexicon.lexicon import load_lexicon
from stapes.notes.service import NotesService
from stapes.runtime.settings import Settings
from stapes.v1.clinical_pb2 import HeldBack
from stapes.v1.notes_pb2 import ExtractEntitiesRequest, Source, WriteNoteRequest

STUBS = {"hostile": note_stubs.build_adversarial_stub, "faithful": note_stubs.build_verbatim_stub}
NUMBER_WORDS = {num2words(n) for n in (*range(20), *range(20, 100, 10))} | {"hundred", "thousand"}


def extract_drugs_and_numbers(text: str) -> set[str]:
    lexicon, words = load_lexicon(Settings().cache_dir), re.findall(r"[a-z]+", text.lower())
    values = {
        word
        for word in words
        if word in NUMBER_WORDS or lexicon.get_drug(word) or word == "zorbitrex"
    }
    return values | set(re.findall(r"\d+(?:\.\d+)?", text))


async def extract_entity_names(service: NotesService, text: str) -> set[str]:
    response = await service.extract_entities(ExtractEntitiesRequest(source=Source(text=text)))
    return {entity.name or entity.text.lower() for entity in response.entities}


async def evaluate_notes(
    dialogue_rows: list[dict[str, str]], llm_url: str | None, is_concurrent: bool
) -> None:
    service, counts = NotesService(Settings(llm_url=llm_url, llm_note_seconds=3600)), Counter[str]()
    requests = [WriteNoteRequest(source=Source(text=row["dialogue"])) for row in dialogue_rows]
    if is_concurrent:  # so that vLLM batches them
        responses = await asyncio.gather(*map(service.write_note, requests))
    else:
        responses = [await service.write_note(request) for request in requests]
    for row, response in zip(dialogue_rows, responses, strict=True):
        dialogue, note = row["dialogue"], response.note
        statements = [statement for section in note.sections for statement in section.statements]
        note_text = "\n\n".join(statement.text for statement in statements)
        shared_concepts = await extract_entity_names(
            service, dialogue
        ) & await extract_entity_names(service, row["note"])
        counts["invented drugs and numbers"] += len(
            extract_drugs_and_numbers(note_text) - extract_drugs_and_numbers(dialogue)
        )
        counts["drugs and conditions in both dialogue and reference"] += len(shared_concepts)
        counts["  of those, in our note"] += len(
            shared_concepts & await extract_entity_names(service, note_text)
        )
        counts["statements by the LLM"] += sum(not statement.quoted for statement in statements)
        counts["quotations"] += sum(statement.quoted for statement in statements)
        counts["notes in which the LLM failed on a chunk"] += "failed" in note.notice
        for name, text in (
            ("dialogues", dialogue),
            ("references", row["note"]),
            ("our notes", note_text),
        ):
            counts[f"words in {name}"] += len(re.findall(r"\w+", text))
        counts.update(
            f"held back: {HeldBack.Reason.Name(rejected.reason)}" for rejected in note.held_back
        )
    for name, count in counts.items():
        print(f"{count:7} {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialogues", type=Path, help="such as aci-bench/valid.csv")
    parser.add_argument("--llm", help="hostile, faithful, or the URL of a real one. Default: none")
    parser.add_argument("--shortest", type=int, help="use only the N shortest dialogues")
    args = parser.parse_args()
    with args.dialogues.open(encoding="utf-8", newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: len(row["dialogue"]))[: args.shortest]
    print(f"{len(rows)} dialogues")
    with serve_stub(STUBS[args.llm]()) if args.llm in STUBS else nullcontext() as stub:
        asyncio.run(evaluate_notes(rows, stub.url if stub else args.llm, is_concurrent=not stub))


if __name__ == "__main__":
    main()
