"""A profile and its model files, loaded for one call."""

from collections.abc import Callable
from dataclasses import dataclass, field

from stapes.core.stream_config import ProfileModels
from stapes.errors import NotFoundError
from stapes.v1.profile_pb2 import Profile

PROFILE_NOT_FOUND_MESSAGE = "there is no profile with this name"


@dataclass(frozen=True, slots=True)
class LoadedProfile:
    """An in-memory snapshot of a profile and its model files, unaffected by later changes."""

    profile: Profile = field(default_factory=Profile)
    models: ProfileModels = field(default_factory=ProfileModels)


ProfileLoader = Callable[[str], LoadedProfile]  # takes a name within one tenant; blocking


def raise_profile_not_found(_: str) -> LoadedProfile:
    raise NotFoundError(PROFILE_NOT_FOUND_MESSAGE)
