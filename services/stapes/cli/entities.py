"""The `stapes entities` command, which lists the clinical entities in a transcript."""

from pathlib import Path
from typing import Annotated

from typer import Option

from stapes.cli import options
from stapes.cli.inputs import STDIN, process_files
from stapes.cli.note_sources import Files, MainSpeaker, open_notes_client, read_sources
from stapes.cli.output import OutputFormat, print_json
from stapes.errors import InvalidInputError
from stapes.language.term_files import read_keyterms
from stapes.v1.clinical_pb2 import CustomType, Entity, EntityConfig


def list_entities(
    files: Files = None,
    language: options.Language = "en",
    output_format: options.Format = OutputFormat.TEXT,
    types: Annotated[
        list[str] | None,
        Option("--type", metavar="NAME=FILE", help="Custom entity type and its terms. Repeatable."),
    ] = None,
    main_speaker: MainSpeaker = False,
    server: options.Server = None,
) -> None:
    """List the drugs, adverse reactions, diseases, symptoms and findings in a transcript."""
    config = EntityConfig(
        custom_types=map(_parse_custom_type, types or ()), main_speaker=main_speaker
    )
    client = open_notes_client(server)

    def print_file_entities(file: Path) -> None:
        for source in read_sources(file, language):
            response = client.entities(source, config)
            if output_format is OutputFormat.JSON:
                print_json(response)
                continue
            for entity in response.entities:
                print(_format_entity(entity))
            for count in response.counts:
                print(f"{count.type}: {count.distinct} distinct, {count.repeats} repeated")

    process_files(files or [STDIN], print_file_entities)


def _parse_custom_type(argument: str) -> CustomType:
    name, _, file = argument.partition("=")
    if not (name and file):
        raise InvalidInputError("--type: expected NAME=FILE, such as ANIMAL=animals.txt")
    items = ("|".join([term.text, *term.spoken_forms]) for term in read_keyterms(Path(file)))
    return CustomType(name=options.decode_argument("--type", name), items=items)


def _format_entity(entity: Entity) -> str:
    details = [entity.dose, entity.route, entity.frequency]
    details += [flag for flag in ("negated", "uncertain", "allergen") if getattr(entity, flag)]
    if entity.subject != entity.SUBJECT_PATIENT:
        details.append("relative" if entity.subject == entity.SUBJECT_RELATIVE else "someone else")
    if entity.approximate and entity.name:
        details.append(f"read as {entity.name}")
    cells = entity.type, entity.text, ", ".join(filter(None, details))
    return "\t".join(" ".join(cell.split()) for cell in cells).rstrip()
