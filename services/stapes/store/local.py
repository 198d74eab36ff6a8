"""Opens the store that the environment configures, for commands that run without a server."""

from stapes.protocol.loaded_profile import LoadedProfile
from stapes.runtime.settings import load_from_environment
from stapes.store.settings import StoreSettings
from stapes.store.store import DEFAULT_TENANT, Store


def open_local_store() -> Store:
    return Store(load_from_environment(StoreSettings))


def load_local_profile(name: str) -> LoadedProfile:
    with open_local_store() as store:
        return store.profiles.load_profile(DEFAULT_TENANT, name)
