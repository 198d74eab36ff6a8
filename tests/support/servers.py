"""PostgreSQL, S3 and `stapes serve` processes on 127.0.0.1, and fixtures for an empty store.

A test module loads the fixtures with `pytest_plugins = ["tests.support.servers"]`. It may import
this module before pytest registers it as a plugin, hence PYTEST_DONT_REWRITE.
"""

import json
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import sqlalchemy

from loadtests.harness.local_mesh import find_free_ports
from stapes.errors import StorageError
from stapes.runtime.settings import Settings
from stapes.store.object_store import S3ObjectStore
from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from tests.support.polling import wait_until

HOST = "127.0.0.1"
BUCKET = "stapes"


def find_executable(executable_name):
    prefix = os.environ.get("STAPES_TEST_SERVERS", f"/var/tmp/stapes-servers-{os.getuid()}")
    paths = [f"{prefix}/env/bin", os.environ["PATH"], *Path("/usr/lib/postgresql").glob("*/bin")]
    executable = shutil.which(executable_name, path=os.pathsep.join(map(str, paths)))
    return executable or pytest.fail(f"{executable_name} is missing: run .ci/install-servers.sh")


@contextmanager
def mount_tmpfs(directory, megabytes):
    """Mounts a tmpfs of `megabytes` and yields `directory`. Skips the test if mounting fails."""
    directory.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=700", "tmpfs", directory]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("cannot mount a tmpfs")
    try:
        yield directory
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


class ServerProcess:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.process = None

    def spawn_process(self, command, **options):
        with (self.directory / "log").open("a") as log:
            self.process = subprocess.Popen(
                command, cwd=self.directory, stdout=log, stderr=log, **options
            )

    @contextmanager
    def run_in_background(self):
        try:
            self.start()
            yield self
        finally:
            if self.process:
                self.stop()


class Postgres(ServerProcess):
    def __init__(self, directory):
        super().__init__(directory)
        (self.port,) = find_free_ports(1)
        self.owner, self.setpriv_prefix = (-1, -1), []
        if os.getuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self.owner = nobody.pw_uid, nobody.pw_gid
            # Popen's `user` parameter forks this process, which can crash in gRPC's threads.
            ids = f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"
            self.setpriv_prefix = ["setpriv", *ids]
        self.change_owner(self.directory)
        options = ["--username=stapes", "--auth=trust", "--no-sync", "--encoding=UTF8"]
        self.spawn_process(
            [*self.setpriv_prefix, find_executable("initdb"), *options, "--no-locale", "data"]
        )
        assert self.process.wait() == 0, (self.directory / "log").read_text()

    def change_owner(self, directory):
        os.chown(directory, *self.owner)

    def get_url(self, database):
        return f"postgresql://stapes@{HOST}:{self.port}/{database}"

    def execute(self, statement, database="postgres"):
        import psycopg

        with psycopg.connect(self.get_url(database), autocommit=True) as connection:
            return connection.execute(statement)

    @contextmanager
    def create_tmpfs_database(self):
        """Yields the URL of a new database on a 12 MB tmpfs, and that tmpfs's mount point."""
        with mount_tmpfs(self.directory / uuid.uuid4().hex, 12) as directory:
            self.change_owner(directory)
            self.execute(f"CREATE TABLESPACE small LOCATION '{directory}'")
            self.execute("CREATE DATABASE small TABLESPACE small")
            try:
                yield self.get_url("small"), directory
            finally:
                self.execute("DROP DATABASE small WITH (FORCE)")
                self.execute("DROP TABLESPACE small")

    def start(self):
        import psycopg

        # -F: no fsync, since the tests crash only the server process, never the machine.
        options = ["-D", "data", "-h", HOST, "-p", str(self.port), "-k", "", "-F"]
        self.spawn_process([*self.setpriv_prefix, find_executable("postgres"), *options])
        wait_until(lambda: self.execute("SELECT 1"), ignored_errors=psycopg.OperationalError)

    def stop(self):
        """Stops the server without a checkpoint, so the next start runs crash recovery."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()


class SeaweedFs(ServerProcess):
    PORT_OPTIONS = tuple(
        f"{role}.port{suffix}"
        for role in ("master", "volume", "filer", "s3")
        for suffix in ("", ".grpc")
    )

    def __init__(self, directory, volume_directory=None):
        super().__init__(directory)
        self.volume_directory = volume_directory or self.directory
        ports = find_free_ports(len(self.PORT_OPTIONS))
        self.ports = dict(zip(self.PORT_OPTIONS, ports, strict=True))
        key, secret = "test", uuid.uuid4().hex
        # Explicit credentials keep the S3 client from querying other credential providers.
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.ports['s3.port']}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
        }
        credentials = [{"accessKey": key, "secretKey": secret}]
        admin = {"name": key, "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
        (self.directory / "s3.json").write_text(json.dumps({"identities": [admin]}))

    def patch_environment(self, monkeypatch):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(name, HOST)

    def start(self):
        options = {
            "dir": self.volume_directory,
            "master.dir": self.directory,
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.minFreeSpace": 0,
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            **self.ports,
        }
        flags = [f"-{name}={value}" for name, value in options.items()]
        environment = {"WEED_S3_SSE_KEY": "test"}  # enables server-side encryption
        self.spawn_process([find_executable("weed"), "server", "-s3", *flags], env=environment)
        with pytest.MonkeyPatch.context() as monkeypatch:
            self.patch_environment(monkeypatch)
            bucket = S3ObjectStore(f"s3://{BUCKET}", None, None)
        # The first write by an administrator creates the bucket.
        wait_until(
            lambda: not bucket.put_object("ready", "ready", b"1"), ignored_errors=StorageError
        )

    def stop(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def run_stapes_server(role="all", **environment):
    """Yields a `stapes serve` process once it is ready, with its gRPC address in `address`."""
    command = [Path(sys.executable).with_name("stapes"), "serve", role, "--listen", f"{HOST}:0"]
    # Using one model for dictation and conversations shortens start-up.
    environment = os.environ | {"STAPES_MODEL": Settings().conversation_model} | environment
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            lines = []
            for line in process.stderr:
                lines.append(line)
                if line.startswith("stapes: listening on") or "waiting for jobs" in line:
                    break
            else:
                pytest.fail("".join(lines))
            process.address = line.split()[-1]
            yield process
        finally:
            process.kill()


@dataclass
class StoreBackend:
    """Opens stores on one database and object store, and gives direct access to both."""

    environment: dict[str, str]
    postgres: Postgres | None = None
    s3: SeaweedFs | None = None
    open_stores: list[Store] = field(default_factory=list)

    def build_settings(self, **overrides):
        fields = {
            name.removeprefix("STAPES_").lower(): value for name, value in self.environment.items()
        }
        return StoreSettings(**fields | overrides)

    def open_store(self, clock=time.time_ns, **overrides):
        self.open_stores.append(Store(self.build_settings(**overrides), clock))
        return self.open_stores[-1]

    def get_object_sizes(self):
        """Returns the size of each audio object, keyed by path."""
        if self.s3:
            return {entry["path"]: entry["size"] for entry in self.open_bucket().list().collect()}
        root = self.build_settings().data_dir / "audio"
        return {str(path.relative_to(root)): path.stat().st_size for path in root.glob("*/*")}

    def open_bucket(self):
        from obstore.store import S3Store

        return S3Store.from_url(self.build_settings().audio_url)

    def create_engine(self):
        url = self.environment.get("STAPES_DATABASE_URL", "").replace(":", "+psycopg:", 1)
        url = url or f"sqlite:///{self.build_settings().data_dir}/stapes.db"
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)


@pytest.fixture(scope="session")
def postgres():
    # PostgreSQL may run as another user, which cannot access pytest's temporary directory.
    with (
        tempfile.TemporaryDirectory() as directory,
        Postgres(directory).run_in_background() as server,
    ):
        yield server


@pytest.fixture(scope="session")
def s3():
    with (
        tempfile.TemporaryDirectory() as directory,
        SeaweedFs(directory).run_in_background() as server,
    ):
        yield server


@pytest.fixture(params=["embedded", pytest.param("servers", marks=pytest.mark.servers)])
def backend(request, tmp_path, monkeypatch):
    for name in StoreSettings.model_fields:
        monkeypatch.delenv(f"STAPES_{name.upper()}", raising=False)
    store_backend = StoreBackend({"STAPES_DATA_DIR": str(tmp_path / "data")})
    if request.param == "servers":
        store_backend.postgres, store_backend.s3 = map(request.getfixturevalue, ("postgres", "s3"))
        name = f"test_{uuid.uuid4().hex}"
        store_backend.postgres.execute(f"CREATE DATABASE {name}")
        store_backend.s3.patch_environment(monkeypatch)
        store_backend.environment["STAPES_DATABASE_URL"] = store_backend.postgres.get_url(name)
        store_backend.environment["STAPES_AUDIO_URL"] = f"s3://{BUCKET}/{name}"
    yield store_backend
    for store in store_backend.open_stores:
        store.close()
    if store_backend.postgres:
        store_backend.postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def store(backend):
    return backend.open_store()


servers_only = pytest.mark.parametrize(
    "backend", [pytest.param("servers", marks=pytest.mark.servers)], indirect=True
)
embedded_only = pytest.mark.parametrize("backend", ["embedded"], indirect=True)
