"""Measures negation accuracy on TSV files of text, mention, and `negated` or `affirmed`."""

import argparse
import asyncio
from pathlib import Path

from stapes.notes.service import NotesService
from stapes.runtime.settings import Settings
from stapes.v1.notes_pb2 import ExtractEntitiesRequest, Source


def read_negation_cases(table_path: Path) -> list[tuple[str, str, bool]]:
    lines = (
        line.split("\t")
        for line in table_path.read_text(encoding="utf-8").splitlines()
        if line[0] != "#"
    )
    return [
        (text.replace(" // ", "\n"), mention, state == "negated") for text, mention, state in lines
    ]


async def is_negated(service: NotesService, text: str, mention: str) -> bool | None:
    """Returns whether the first entity in `text` that contains `mention` is negated.

    Returns None if no entity contains `mention`.
    """
    response = await service.extract_entities(ExtractEntitiesRequest(source=Source(text=text)))
    return next((entity.negated for entity in response.entities if mention in entity.text), None)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+")
    service = NotesService(Settings())
    for table_path in parser.parse_args().tables:
        cases = read_negation_cases(table_path)
        failures = [case for case in cases if await is_negated(service, *case[:2]) != case[2]]
        print(f"{table_path.name}: {len(cases) - len(failures)} of {len(cases)} correct")
        for text, mention, _ in failures:
            print(f"  {mention!r} in {text!r}")


if __name__ == "__main__":
    asyncio.run(main())
