"""Storage settings. Each field is also a `STAPES_*` environment variable."""

from pathlib import Path
from typing import Literal

from platformdirs import user_data_path
from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings

from stapes.runtime.settings import Settings


class StoreSettings(BaseSettings):
    model_config = Settings.model_config

    data_dir: Path = Field(default_factory=lambda: user_data_path("stapes"))
    database_url: SecretStr | None = None  # postgresql://...; default: SQLite in `data_dir`
    audio_url: str | None = None  # s3://BUCKET/PREFIX; default: a directory in `data_dir`
    audio_encryption: Literal["AES256", "aws:kms"] | None = None  # S3 server-side encryption
    audio_kms_key: str | None = None  # implies aws:kms
    retention_days: float | None = Field(default=None, gt=0, le=36_500)  # default: no expiry
    tenant_profiles: int = Field(default=10_000, gt=0)  # maximum for each tenant
    tenant_profile_megabytes: int = Field(default=4096, gt=0)  # for each tenant, with model files
