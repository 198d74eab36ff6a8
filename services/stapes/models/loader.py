"""Loads models from Triton or locally. A local model is fetched and converted on first use."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from stapes.errors import MissingExtraError, ModelError
from stapes.models.acoustic.interface import AcousticModel
from stapes.models.device import require_device, uses_gpu
from stapes.models.speaker.encoder import SpeakerEncoder, load_local_encoder
from stapes.runtime.artifact_cache import get_or_build_directory
from stapes.runtime.extras import require_extra
from stapes.runtime.settings import Settings

EXPORT_VERSION = 4  # increment when an export changes, to invalidate cached models
MAX_THREADS_PER_CALL = 4  # more do not speed up one clip; other cores run other clips
CHECKPOINT_PATTERNS = ["*.json", "*.txt", "*.model", "model*.safetensors"]
ORIGIN_FILE = "origin.json"
SPEAKER_MODEL = "speaker"  # the speaker encoder's architecture, and the name of its one checkpoint
ARCHITECTURES = {"parakeet_ctc": "ctc", "parakeet_tdt": "tdt", "whisper": "whisper"}
# The CPU and GPU modules for each `model_type`. Both define `convert_checkpoint` and `load_model`.
BACKEND_MODULES = {
    "parakeet_ctc": ("parakeet.ctc", "gpu.parakeet"),
    "parakeet_tdt": ("parakeet.tdt", "gpu.parakeet"),
    "whisper": ("whisper", "gpu.whisper"),
}
GENERIC_CTC_MODULES = ("transformers_ctc", "gpu.generic_ctc")


def load_model(model_name: str, settings: Settings) -> AcousticModel:
    """Loads `model_name` as a Triton client if `settings.triton_address` is set, else locally."""
    if settings.triton_address:
        from stapes.models.triton.client import TritonModel
        from stapes.models.triton.replica_pool import get_triton_pool

        return TritonModel(model_name, get_triton_pool(settings))
    require_device(settings)
    directory = prepare_model(model_name, settings)
    message = f"cannot load model {model_name}; delete {directory} to fetch it again"
    with _wrap_model_errors(model_name, message):
        model_type = _read_origin(directory)["family"]
        backend = _import_backend(model_type, settings)
        # Only Parakeet runs one clip per worker concurrently.
        is_single_threaded = settings.thread_for_each_clip and model_type.startswith("parakeet")
        thread_count = 1 if is_single_threaded else min(settings.threads, MAX_THREADS_PER_CALL)
        model: AcousticModel = backend.load_model(directory, thread_count)
        return model


def load_speaker_encoder(settings: Settings) -> SpeakerEncoder:
    if not settings.triton_address:
        return load_local_encoder(settings)
    from stapes.models.triton.messages import EmbedRequest, MetadataRequest
    from stapes.models.triton.replica_pool import get_triton_pool

    pool = get_triton_pool(settings)
    pool.send_request(SPEAKER_MODEL, MetadataRequest())
    return SpeakerEncoder(lambda clips: pool.send_request(SPEAKER_MODEL, EmbedRequest(clips)))


def prepare_model(model_name: str, settings: Settings) -> Path:
    """Returns the cache directory of `model_name`, fetching and converting it if not cached."""
    directory = _get_cache_directory(model_name, settings)
    return get_or_build_directory(directory, lambda p: _convert_model(model_name, p, settings))


def fetch_checkpoint(model_name: str) -> Path:
    """Returns the directory of the unconverted weights of `model_name`, or raises ModelError."""
    checkpoint = _fetch_files(model_name, CHECKPOINT_PATTERNS)
    if not any(checkpoint.glob("model*.safetensors")):
        raise ModelError(f"{model_name} has no weights in safetensors format")
    return checkpoint.resolve()


def get_architecture(model_name: str, settings: Settings) -> str:
    """Returns the architecture of `model_name` (ctc, tdt or whisper) without fetching weights."""
    directory = _get_cache_directory(model_name, settings)
    with _wrap_model_errors(model_name, f"cannot read model {model_name}"):
        is_cached = directory.exists()
        model_type = (
            _read_origin(directory)["family"] if is_cached else _fetch_model_type(model_name)
        )
        return ARCHITECTURES.get(model_type, "ctc")


def list_prepared_models(settings: Settings) -> dict[str, Path]:
    origins = sorted(settings.cache_dir.glob(f"models/*/{ORIGIN_FILE}"))
    names = [_read_origin(origin.parent)["name"] for origin in origins]
    return {name: path for name in names if (path := _get_cache_directory(name, settings)).exists()}


def _get_cache_directory(model_name: str, settings: Settings) -> Path:
    # The key includes modification times, since a site may replace the weights in place.
    paths = Path(model_name).glob("*.safetensors")
    files = sorted((str(path.resolve()), path.stat().st_mtime_ns) for path in paths)
    key = hashlib.sha256(repr((files or model_name, EXPORT_VERSION)).encode()).hexdigest()[:12]
    label = re.sub(r"[^\w.-]", "_", Path(model_name).resolve().name)[:80]
    return settings.cache_dir / "models" / f"{label}-{key}{'-gpu' * uses_gpu(settings)}"


def _read_origin(directory: Path) -> dict[str, str]:
    return dict(json.loads((directory / ORIGIN_FILE).read_bytes()))


def _convert_model(model_name: str, directory: Path, settings: Settings) -> None:
    with _wrap_model_errors(model_name, f"cannot convert model {model_name}"):
        model_type = _fetch_model_type(model_name)
        backend = _import_backend(model_type, settings)
        backend.convert_checkpoint(fetch_checkpoint(model_name), directory)
    (directory / ORIGIN_FILE).write_text(json.dumps({"name": model_name, "family": model_type}))


def _fetch_model_type(model_name: str) -> str:
    config = json.loads((_fetch_files(model_name, ["config.json"]) / "config.json").read_bytes())
    model_type = config.get("model_type")
    is_ctc = any(entry.endswith("ForCTC") for entry in config.get("architectures", ()))
    if model_type not in BACKEND_MODULES and not is_ctc:
        raise ModelError(f"{model_name} is not a CTC, Parakeet TDT or Whisper model")
    return str(model_type)


def _import_backend(model_type: str, settings: Settings) -> ModuleType:
    cpu_module, gpu_module = BACKEND_MODULES.get(model_type, GENERIC_CTC_MODULES)
    module = gpu_module if uses_gpu(settings) else cpu_module
    return import_module(f"stapes.models.acoustic.{module}")


def _fetch_files(model_name: str, patterns: list[str]) -> Path:
    checkpoint = Path(model_name)
    if not checkpoint.is_dir():
        from huggingface_hub import snapshot_download

        try:
            checkpoint = Path(snapshot_download(model_name, allow_patterns=patterns))
        except Exception as error:  # the hub client raises many unrelated types
            message = f"model {model_name} is not a directory, and the hub download failed"
            raise ModelError(f"{message}: {_get_first_line(error)}") from error
    if not (checkpoint / "config.json").is_file():
        raise ModelError(f"model {model_name} has no config.json")
    return checkpoint


@contextmanager
def _wrap_model_errors(model_name: str, message: str) -> Iterator[None]:
    try:
        with require_extra("transformers"):
            yield
    except ModelError:
        raise
    except MissingExtraError as error:
        raise ModelError(f"model {model_name}: {error}") from error
    except Exception as error:  # the runtimes' exceptions share no other base class
        raise ModelError(f"{message} ({_get_first_line(error)})") from error


def _get_first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
