"""Operator settings. Each field is also a `STAPES_*` environment variable."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from platformdirs import user_cache_path
from pydantic import (
    BeforeValidator,
    DirectoryPath,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from stapes.errors import InvalidInputError

S = TypeVar("S", bound=BaseSettings)


def _count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _parse_model_pairs(value: object) -> object:
    if not isinstance(value, str):
        return value
    pairs = [[part.strip() for part in pair.split("=", 1)] for pair in value.split(",")]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise ValueError("expected comma-separated LANGUAGE=MODEL pairs")
    return dict(pairs)


ModelsByLanguage = Annotated[dict[str, str], NoDecode, BeforeValidator(_parse_model_pairs)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STAPES_", env_ignore_empty=True, frozen=True)

    model: str = "nvidia/parakeet-ctc-0.6b"
    conversation_model: str = "nvidia/parakeet-tdt-0.6b-v3"
    # The two above are for English. These are written as "de=/models/ours,nb=NAME".
    model_by_language: ModelsByLanguage = {}
    conversation_model_by_language: ModelsByLanguage = {}
    detection_model: str = "openai/whisper-base"  # detects the language for `auto`
    vocabulary_dir: DirectoryPath | None = None  # a site's word lists, such as de-icu.csv
    second_opinion: str | None = None  # a second-pass model for low-confidence words
    language_model: Path | None = None  # from `stapes adapt lm`
    llm_url: str | None = None  # an OpenAI-compatible API, ending in /v1
    llm_model: str | None = None  # default: the first that the API lists
    llm_key: SecretStr | None = None
    llm_seconds: PositiveFloat = 2  # for each final
    llm_note_seconds: PositiveFloat = 300  # for each note
    cache_dir: Path = Field(default_factory=lambda: user_cache_path("stapes"))
    threads: PositiveInt = Field(default_factory=_count_usable_cores)
    thread_for_each_clip: bool = False  # higher latency, and a third more throughput
    device: Literal["auto", "cpu", "cuda"] = "auto"  # auto: a GPU, if there is one and torch
    model_calls: PositiveInt | None = None  # in flight. Default: `threads`; more fill GPU batches
    max_streams: PositiveInt = 32  # if unset, a server that recognizes on its CPU measures it
    idle_seconds: PositiveFloat = 600
    drain_seconds: NonNegativeFloat = 2  # for open calls, after SIGTERM
    # The replica addresses of other services. A service without one runs in this process.
    recognizer_address: str | None = None
    corrector_address: str | None = None
    diarizer_address: str | None = None
    formatter_address: str | None = None
    notes_address: str | None = None
    triton_address: str | None = None
    mesh_tls_dir: Path | None = None
    failover_seconds: PositiveFloat = 30  # how long a stream waits for another replica


def load_settings(**overrides: Any) -> Settings:
    return load_from_environment(Settings, **overrides)


def load_from_environment(settings_type: type[S], **overrides: Any) -> S:
    """Returns settings from the environment and from the `overrides` that are not None."""
    try:
        return settings_type(**{k: v for k, v in overrides.items() if v is not None})
    except ValidationError as error:
        detail = error.errors()[0]
        variable = f"STAPES_{str(detail['loc'][0]).upper()}"
        raise InvalidInputError(f"{variable}: {detail['msg']}") from None
