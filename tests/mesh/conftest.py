"""Fixtures: `cluster` runs stages in this process; `mesh` runs a process per service."""

import asyncio

import pytest
import trustme

from loadtests.harness.local_mesh import LocalMesh
from stapes.gateway.auth.keys import add_key
from tests.mesh.cluster import Cluster, write_certificates
from tests.mesh.collector import TraceCollector


@pytest.fixture
async def cluster(settings, pipeline):
    initial_tasks = asyncio.all_tasks()
    stage_cluster = Cluster(settings, pipeline.local_stages.by_name)
    yield stage_cluster
    await stage_cluster.close()
    if remaining_tasks := asyncio.all_tasks() - initial_tasks - {asyncio.current_task()}:
        _, pending_tasks = await asyncio.wait(remaining_tasks, timeout=10)
        assert not pending_tasks, "a task was leaked"


@pytest.fixture(scope="package")
def mesh(tmp_path_factory):
    """Yields a mesh with mutual TLS and replicated stages. A test must restart what it kills.

    `mesh.key` is an API key, and `mesh.collector` holds the traces.
    """
    directory = tmp_path_factory.mktemp("mesh")
    key = add_key(directory / "keys", "tests", "clinic", "transcribe,read,delete,admin")
    with TraceCollector() as collector:
        environment = {
            "STAPES_DATA_DIR": str(directory / "data"),
            "STAPES_KEYS_FILE": str(directory / "keys"),
            "STAPES_MESH_TLS_DIR": str(write_certificates(directory / "tls", trustme.CA())),
            "STAPES_FAILOVER_SECONDS": "120",  # Triton is slow to start on a busy machine
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{collector.address}",
            "OTEL_BSP_SCHEDULE_DELAY": "100",  # ms
        }
        replica_counts = {"recognizer": 2, "formatter": 2}
        with LocalMesh(directory, replica_counts, environment=environment) as local_mesh:
            local_mesh.key, local_mesh.collector = key, collector
            yield local_mesh
