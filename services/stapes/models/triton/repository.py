"""Writes Triton's model repository: a copy of a template for each checkpoint."""

import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from google.protobuf import text_format

from stapes.errors import InvalidInputError
from stapes.models.device import uses_gpu
from stapes.models.loader import SPEAKER_MODEL, get_architecture
from stapes.models.triton.messages import CHECKPOINT_KEY
from stapes.runtime.extras import require_extra
from stapes.runtime.settings import Settings

with require_extra("triton"):
    from tritonclient.grpc.model_config_pb2 import ModelConfig

CONFIG_FILE = "config.pbtxt"


def write_repository(
    template_dir: Path, checkpoints: Iterable[str], settings: Settings, repository_dir: Path
) -> None:
    counts: Counter[str] = Counter()
    # A CPU runs one clip on each core. The rest wait in Triton's queue, which drives autoscaling.
    max_batch_size = None if uses_gpu(settings) else max(2, settings.threads)
    for checkpoint in checkpoints:
        is_speaker = checkpoint == SPEAKER_MODEL
        family = SPEAKER_MODEL if is_speaker else get_architecture(checkpoint, settings)
        if not (template_dir / family / CONFIG_FILE).is_file():
            raise InvalidInputError(f"--repository: {template_dir} has no {family}/{CONFIG_FILE}")
        counts[family] += 1
        for template in template_dir.glob(f"{family}*/{CONFIG_FILE}"):
            config = text_format.Parse(template.read_text(), ModelConfig())
            config.name += f"_{counts[family]}" if counts[family] > 1 else ""
            config.parameters[CHECKPOINT_KEY].string_value = checkpoint
            config.max_batch_size = max_batch_size or config.max_batch_size
            version = repository_dir / config.name / "1"
            version.mkdir(parents=True)
            shutil.copyfile(template.parent / "1" / "model.py", version / "model.py")
            (version.parent / CONFIG_FILE).write_text(text_format.MessageToString(config))
