"""The `stapes profiles` commands, which manage stored profiles."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from google.protobuf.json_format import MessageToJson
from typer import Argument, Option, Typer

from stapes.cli import options
from stapes.cli.options import FileOption, TextOption, decode_argument
from stapes.cli.output import print_message
from stapes.errors import InvalidInputError, NotFoundError
from stapes.v1.profile_pb2 import Lesson, Profile

if TYPE_CHECKING:
    from stapes.client.profiles import ProfileClient

app = Typer(
    help="Manage stored settings, learned terms and models, which --profile selects. Without "
    "--server, commands use the local store.",
    no_args_is_help=True,
)

CORRECTION_BATCH_SIZE = 10  # this many corrections of the maximum length fit in one request
Name = Annotated[str, Argument(metavar="NAME", help="Profile name.")]


@app.command("save")
def save_profile(
    name: Name,
    source: Annotated[
        Path | None, FileOption("--from", help="Replace all settings with JSON from `show`.")
    ] = None,
    language: options.Language = "",
    keyterms: options.Keyterms = None,
    replacements: options.Replacements = None,
    styles: options.Styles = None,
    commands: options.Commands = None,
    standard_commands: Annotated[bool | None, Option(help="Use built-in voice commands.")] = None,
    vocabulary: options.Vocabulary = None,
    specialty: Annotated[str | None, Option(help="Medical specialty, for the LLM.")] = None,
    prompt: Annotated[str | None, Option(help="Additional instructions for the LLM.")] = None,
    language_model: Annotated[Path | None, FileOption(help="Output of `stapes adapt lm`.")] = None,
    server: options.Server = None,
) -> None:
    """Create a profile, or update the given settings. A file replaces the whole stored list."""
    from stapes.cli.voice_commands import load_commands

    client, name = _open_profile_client(server), decode_argument("NAME", name)
    profile = _load_base_profile(client, name, source)
    settings = profile.settings
    settings.language = decode_argument("--language", language) or settings.language
    if keyterms:
        settings.ClearField("keyterms")
        settings.keyterms.extend(options.load_keyterms(keyterms))
    if replacements:
        settings.formatting.ClearField("replacements")
    settings.formatting.MergeFrom(options.parse_formatting(styles, replacements, ""))
    if commands:
        settings.commands.ClearField("commands")
    settings.commands.MergeFrom(load_commands(commands, bool(standard_commands)))
    if standard_commands is False:
        settings.commands.ClearField("standard")
    if vocabulary is not None:
        settings.correction.vocabulary = vocabulary
    for field, text in (("specialty", specialty), ("prompt", prompt)):
        if text is not None:
            setattr(settings.correction, field, decode_argument(f"--{field}", text))
    client.save(name, settings, profile.etag)
    if language_model:
        try:
            client.upload_language_model(name, language_model)
        except InvalidInputError as error:
            raise InvalidInputError(f"profile saved without {language_model}: {error}") from None


@app.command("show")
def show_profile(name: Name, server: options.Server = None) -> None:
    """Print a profile as JSON, including its learned terms."""
    profile = _open_profile_client(server).get(decode_argument("NAME", name))
    print(MessageToJson(profile, ensure_ascii=False))


@app.command("list")
def list_profiles(server: options.Server = None) -> None:
    """Print the profile names."""
    for profile in _open_profile_client(server).list():
        print(profile.name)


@app.command("delete")
def delete_profile(name: Name, server: options.Server = None) -> None:
    """Delete a profile, including its learned terms and models."""
    _open_profile_client(server).delete(decode_argument("NAME", name))


@app.command("teach")
def learn_terms(
    name: Name,
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="CSV file with columns written and corrected.")
    ] = None,
    written: Annotated[str, TextOption(help="Text that Stapes produced.")] = "",
    corrected: Annotated[str, TextOption(help="Corrected version of --written.")] = "",
    server: options.Server = None,
) -> None:
    """Learn terms from corrections, and print the outcome of each."""
    from stapes.cli.profile_files import read_corrections

    if bool(file) == bool(written) or bool(written) != bool(corrected):
        raise InvalidInputError("expected either a FILE, or both --written and --corrected")
    pair = decode_argument("--written", written), decode_argument("--corrected", corrected)
    corrections = read_corrections(file) if file else [pair]
    client, name = _open_profile_client(server), decode_argument("NAME", name)
    updates: list[Lesson] = []
    for start in range(0, len(corrections), CORRECTION_BATCH_SIZE):
        updates += client.teach(name, corrections[start : start + CORRECTION_BATCH_SIZE])
    for update in updates:
        outcome = Lesson.Outcome.Name(update.outcome).removeprefix("OUTCOME_").replace("_", " ")
        is_applied = update.outcome in (Lesson.OUTCOME_LEARNED, Lesson.OUTCOME_UNLEARNED)
        status = outcome.lower() if is_applied else f"not learned ({outcome.lower()})"
        print(f"{update.written} -> {update.corrected}: {status}")
    if not updates:
        print_message("no terms were learned: the corrections replace no words")


@app.command("forget")
def delete_learned_data(
    name: Name,
    terms: Annotated[list[str] | None, Argument(metavar="[TERM...]", help="Learned terms.")] = None,
    all_terms: Annotated[bool, Option("--all-terms", help="Delete all learned terms.")] = False,
    ngram_model: Annotated[
        bool, Option("--language-model", help="Delete the n-gram model.")
    ] = False,
    adaptation: Annotated[
        bool, Option("--adaptation", help="Delete the speaker adaptation.")
    ] = False,
    server: options.Server = None,
) -> None:
    """Delete learned terms, the n-gram model or the speaker adaptation from a profile."""
    terms = [decode_argument("TERM", term) for term in terms or ()]
    name = decode_argument("NAME", name)
    _open_profile_client(server).forget(name, terms, all_terms, ngram_model, adaptation)


@app.command("adapt")
def adapt_profile(
    name: Name,
    manifest: Annotated[
        Path, Argument(help="JSON Lines or CSV: 30 s to 7 min of clips with corrected text.")
    ],
    server: options.Server = None,
) -> None:
    """Adapt a profile to one speaker. The clips are not stored."""
    from stapes.audio.manifest import read_manifest

    clips = read_manifest(manifest)
    if missing := next((clip.audio for clip in clips if not clip.audio.is_file()), None):
        raise InvalidInputError(f"{manifest} lists {missing}, which is not a file")
    pairs = [(clip.audio, clip.text) for clip in clips]
    fit = _open_profile_client(server).adapt(decode_argument("NAME", name), pairs)
    errors = f"{fit.errors_before} errors before, {fit.errors_after} after"
    print(f"{fit.audio.seconds} s of speech; in {fit.held_out_words} held-out words, {errors}")


def _load_base_profile(
    client: "ProfileClient", profile_name: str, json_path: Path | None
) -> Profile:
    """Returns the stored or a new profile `profile_name`; `json_path` replaces its settings."""
    from stapes.cli.profile_files import read_profile

    try:
        profile = client.get(profile_name)
    except NotFoundError:
        profile = Profile()
    if json_path:
        edited = read_profile(json_path)
        profile.settings.CopyFrom(edited.settings)
        if profile.etag and edited.etag and edited.name == profile_name:
            profile.etag = edited.etag  # detects a concurrent update
    return profile


def _open_profile_client(server: str | None) -> "ProfileClient":
    if server:
        return options.connect_client(server).profiles
    from stapes.app.pipeline import Pipeline
    from stapes.client.profiles import ProfileClient
    from stapes.gateway.handlers.local_profile_stub import LocalProfileStub
    from stapes.runtime.settings import load_settings

    stub = LocalProfileStub(Pipeline(load_settings()).create_backend())
    return ProfileClient(stub, "")  # type: ignore[arg-type]
