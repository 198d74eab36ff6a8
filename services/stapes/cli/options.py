"""Defines the options that commands share, and converts them to messages and clients."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stapes.cli.output import OutputFormat
from stapes.core.keyterms import Keyterm
from stapes.errors import InvalidInputError
from stapes.language import load_language
from stapes.language.term_files import read_keyterms, read_replacements
from stapes.v1 import config_pb2 as pb

if TYPE_CHECKING:
    from stapes.app.embedded import EmbeddedClient
    from stapes.client import Client

BULK_THRESHOLD_BYTES = 1_000_000
FORMAT_HELP = "Output format. json prints one line per input."
SERVER_HELP = (
    "Call a running `stapes serve`, with the key or JWT in STAPES_API_KEY. A non-loopback address "
    "uses TLS and trusts STAPES_CA_FILE, if set. An https:// or http:// prefix overrides this."
)
STYLE_HELP = (
    "Formatting style, such as dates=iso. NAME is dates, numbers, punctuation, times, ordinals, "
    "ranges or measurements. Repeatable."
)
FileOption = partial(Option, metavar="FILE")
NameOption = partial(Option, metavar="NAME")
TextOption = partial(Option, metavar="TEXT")

Language = Annotated[str, Option(help="Language tag, such as de or en-GB. Default: en.")]
Profile = Annotated[str, NameOption(help="Stored profile to apply. See `stapes profiles`.")]
Format = Annotated[OutputFormat, Option("--format", help=FORMAT_HELP)]
Server = Annotated[str | None, Option(metavar="ADDRESS", help=SERVER_HELP)]
Model = Annotated[str | None, NameOption(help="Acoustic model: a Hugging Face name or directory.")]
Keyterms = Annotated[Path | None, FileOption(help="Terms to boost, as a text or CSV file.")]
Replacements = Annotated[Path | None, FileOption(help="CSV file with columns find and replace.")]
Commands = Annotated[Path | None, FileOption(help="Custom voice commands, as JSON.")]
Styles = Annotated[list[str] | None, Option("--style", metavar="NAME=VALUE", help=STYLE_HELP)]
Vocabulary = Annotated[bool | None, Option(help="Apply the medical vocabulary. Default: on.")]
TextBefore = Annotated[str, TextOption(help="Preceding text, for spacing and capitalization.")]


def is_bulk_input(files: list[Path]) -> bool:
    """Returns True if there are several `files`, or one larger than `BULK_THRESHOLD_BYTES`."""
    try:
        return len(files) > 1 or any(file.stat().st_size > BULK_THRESHOLD_BYTES for file in files)
    except OSError:  # reported when the file is read
        return False


def open_client(
    server: str | None, model: str | None, is_bulk: bool = False
) -> "EmbeddedClient | Client":
    return (
        create_embedded_client(model, is_bulk) if server is None else connect_client(server, model)
    )


def create_embedded_client(model: str | None, is_bulk: bool = False) -> "EmbeddedClient":
    from stapes.app import embedded, pipeline
    from stapes.runtime.settings import load_settings

    model_by_language = {"*": model} if model else None
    settings = load_settings(
        model=model,
        conversation_model=model,
        model_by_language=model_by_language,
        conversation_model_by_language=model_by_language,
        thread_for_each_clip=is_bulk or None,
    )
    return embedded.EmbeddedClient(pipeline.Pipeline(settings))


def connect_client(server: str, model: str | None = None) -> "Client":
    if model:
        raise InvalidInputError("--model cannot be used with --server, which selects the model")
    from stapes.client import Client

    return Client(server)


def parse_language(language_tag: str, server: str | None) -> str:
    return language_tag if server or not language_tag else load_language(language_tag).tag


def decode_argument(option_name: str, argument: str) -> str:
    """Returns `argument` decoded as UTF-8, or raises `InvalidInputError` naming `option_name`."""
    try:
        return argument.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise InvalidInputError(f"{option_name} is not UTF-8 text") from None


def load_keyterms(file: Path | None) -> list[pb.Keyterm]:
    return build_keyterm_messages(read_keyterms(file) if file else ())


def build_keyterm_messages(keyterms: Iterable[Keyterm]) -> list[pb.Keyterm]:
    return [pb.Keyterm(text=k.text, spoken_forms=k.spoken_forms, boost=k.boost) for k in keyterms]


def parse_formatting(styles: Styles, replacements: Replacements, text_before: str) -> pb.Formatting:
    message = pb.Formatting(text_before=decode_argument("--text-before", text_before))
    for item in read_replacements(replacements) if replacements else ():
        message.replacements.add(find=item.find, replace=item.replace)
    choices = {
        field.name: {v.name.partition("_")[2].lower(): v.number for v in field.enum_type.values[1:]}
        for field in pb.Formatting.DESCRIPTOR.fields
        if field.enum_type
    }
    for style in styles or ():
        name, _, value = style.lower().replace("-", "_").partition("=")
        if name not in choices:
            raise InvalidInputError(f"--style {style}: expected one of {', '.join(choices)}")
        if value not in choices[name]:
            raise InvalidInputError(f"--style {style}: expected one of {', '.join(choices[name])}")
        setattr(message, name, choices[name][value])
    return message
