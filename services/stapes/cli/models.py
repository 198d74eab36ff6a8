"""The `stapes models` commands, which list, fetch and serve models."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, Typer

from stapes.runtime.extras import require_extra

if TYPE_CHECKING:
    from stapes.runtime.settings import Settings

app = Typer(help="List, fetch and serve models.", invoke_without_command=True)

DEFAULT_REPOSITORY = Path("triton_models")
MODELS_HELP = (
    "Model name or directory, or ctc, tdt, whisper or speaker for all models of that type that a "
    "stream can use. Default: all types, with the large Whisper only if a setting names it."
)
Models = Annotated[list[str] | None, Argument(metavar="[MODEL...]", help=MODELS_HELP)]


@app.callback()
def run_default_command(context: Context) -> None:
    if context.invoked_subcommand is None:
        list_models()


@app.command("list")
def list_models() -> None:
    """Print the configured and the cached models, with their roles and paths."""
    from stapes.models.loader import list_prepared_models
    from stapes.runtime.settings import load_settings

    settings = load_settings()
    paths = list_prepared_models(settings)
    model_by_role = {
        "dictation": settings.model,
        "conversation": settings.conversation_model,
        "second opinion": settings.second_opinion,
    }
    for name in dict.fromkeys([*filter(None, model_by_role.values()), *paths]):
        roles = ", ".join(role for role, model in model_by_role.items() if model == name)
        print(name, roles or "-", paths.get(name, "not fetched"), sep="\t")


@app.command("fetch")
@app.command("export", hidden=True)
def fetch_models(models: Models = None) -> None:
    """Download and export models, so that later runs need no network."""
    from stapes.language.lexicon.lexicon import load_lexicon
    from stapes.models import loader, routing, selection
    from stapes.notes.entities.terms import load_terms
    from stapes.runtime.settings import load_settings

    settings = load_settings()
    for name in selection.select_models(models or (), settings):
        print(name, _prepare_model(name, settings), sep="\t")
    if models and set(models).isdisjoint(loader.ARCHITECTURES.values()):  # individual models only
        load_lexicon(settings.cache_dir)
    else:
        for language in routing.FORMATTED_LANGUAGES:
            load_lexicon(settings.cache_dir, language, settings.vocabulary_dir)
        load_terms("en", settings.cache_dir)


@app.command("serve")
def serve_models(
    models: Models = None,
    listen: Annotated[str, Option(help="HOST:PORT for gRPC.")] = "127.0.0.1:8001",
    http: Annotated[str, Option(help="HOST:PORT for health checks.")] = "127.0.0.1:8000",
    metrics: Annotated[str, Option(help="HOST:PORT for Prometheus.")] = "127.0.0.1:8002",
    repository: Annotated[Path, Option(help="Directory of model templates.")] = DEFAULT_REPOSITORY,
) -> None:
    """Serve models on Triton."""
    with require_extra("triton"):
        from stapes.models.triton import launcher
        from stapes.models.triton.repository import write_repository
    from stapes.models.selection import select_models
    from stapes.runtime.settings import load_settings
    from stapes.runtime.telemetry.setup import configure_logging

    settings, addresses = load_settings(), launcher.ListenAddresses(listen, http, metrics)
    configure_logging("triton")
    with TemporaryDirectory(prefix="stapes-triton-") as directory:
        command = launcher.build_command(addresses, Path(directory), settings)
        names = select_models(models or (), settings)
        write_repository(repository, names, settings, Path(directory))
        for name in names:
            _prepare_model(name, settings)
        launcher.supervise_server(command, settings)


def _prepare_model(model_name: str, settings: "Settings") -> Path:
    from stapes.models import loader
    from stapes.models.speaker.encoder import prepare_speaker_encoder

    if model_name == loader.SPEAKER_MODEL:
        return prepare_speaker_encoder(settings)
    return loader.prepare_model(model_name, settings)
