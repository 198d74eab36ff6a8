"""The `stapes note` command, which drafts a clinical note from a transcript."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from stapes.cli import options
from stapes.cli.inputs import STDIN, process_files
from stapes.cli.note_sources import Files, MainSpeaker, open_notes_client, read_sources
from stapes.cli.note_templates import read_template
from stapes.cli.output import print_json
from stapes.protocol.notes_validation import TEMPLATE_NAMES
from stapes.v1.clinical_pb2 import NoteConfig
from stapes.v1.notes_pb2 import Export


class NoteFormat(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"
    FHIR = "fhir"


def write_note(
    files: Files = None,
    language: options.Language = "en",
    template: Annotated[
        str, Option(metavar="NAME|FILE", help="Template: soap, anamnesis or a file of headings.")
    ] = "soap",
    output_format: Annotated[
        NoteFormat, Option("--format", help="Output format. json and fhir print a line per input.")
    ] = NoteFormat.TEXT,
    llm: Annotated[
        bool | None, Option(help="Use the LLM. Default: on if configured.", show_default=False)
    ] = None,
    patient: Annotated[str, Option(metavar="ID", help="Patient identifier, for FHIR.")] = "",
    encounter: Annotated[str, Option(metavar="ID", help="Encounter identifier, for FHIR.")] = "",
    main_speaker: MainSpeaker = False,
    server: options.Server = None,
) -> None:
    """Draft a clinical note in which every statement cites the transcript."""
    config = NoteConfig(llm=llm, main_speaker=main_speaker)
    if template.lower() in TEMPLATE_NAMES:
        config.template_name = template.lower()
    else:
        config.custom_template.CopyFrom(read_template(Path(template)))
    is_json = output_format is NoteFormat.JSON
    export = Export(
        format=Export.Format.Value(f"FORMAT_{'TEXT' if is_json else output_format.name}"),
        patient_id=options.decode_argument("--patient", patient),
        encounter_id=options.decode_argument("--encounter", encounter),
    )
    client = open_notes_client(server)

    def print_file_notes(file: Path) -> None:
        for source in read_sources(file, language):
            response = client.write(source, config, export)
            if is_json:
                print_json(response)
            else:
                print(response.text, flush=True)

    process_files(files or [STDIN], print_file_notes)
