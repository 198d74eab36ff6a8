"""The roles of `stapes serve`, and the components that each role runs."""

from dataclasses import dataclass
from enum import StrEnum, auto

from stapes.core.stages import StageName


class Role(StrEnum):
    ALL = auto()
    GATEWAY = auto()
    RECOGNIZER = auto()
    CORRECTOR = auto()
    DIARIZER = auto()
    FORMATTER = auto()
    NOTES = auto()
    WORKER = auto()


@dataclass(frozen=True, slots=True)
class RoleSpec:
    stages: tuple[StageName, ...] = ()  # served to other processes
    uses_triton: bool = False  # its readiness follows Triton's
    serves_notes: bool = False
    serves_api: bool = False
    runs_jobs: bool = False

    @property
    def runs_pipeline(self) -> bool:
        """Whether the role runs the pipeline, which calls the stages of the other roles."""
        return self.serves_api or self.runs_jobs


ROLE_SPECS = {
    Role.ALL: RoleSpec(serves_api=True, runs_jobs=True),
    Role.GATEWAY: RoleSpec(serves_api=True),
    Role.RECOGNIZER: RoleSpec((StageName.RECOGNIZE,), uses_triton=True),
    Role.CORRECTOR: RoleSpec((StageName.CORRECT, StageName.RESTYLE), uses_triton=True),
    Role.DIARIZER: RoleSpec((StageName.DIARIZE,), uses_triton=True),
    Role.FORMATTER: RoleSpec((StageName.FORMAT,)),
    Role.NOTES: RoleSpec(serves_notes=True),
    Role.WORKER: RoleSpec(runs_jobs=True),
}
