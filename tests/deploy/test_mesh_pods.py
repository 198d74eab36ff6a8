"""Runs every container with the command and environment of its pod spec.

The tests share one release and run in file order. Triton runs on the CPU; vLLM is not started.
"""

import ssl
import subprocess
from contextlib import closing, suppress

import grpc
import httpx
import numpy as np
import pytest

from stapes.client.channel import open_channel
from stapes.errors import StapesError
from stapes.runtime.tls import SERVER_NAME_OPTION, read_identity
from stapes.v1.dictation_pb2 import DictateRequest, End
from stapes.v1.dictation_pb2_grpc import DictationServiceStub
from stapes.v1.notes_pb2 import Source
from tests.deploy.chart import ROLES, ROOT
from tests.deploy.pods import start_pods
from tests.deploy.prometheus import MONITORING_VALUES, Prometheus, list_queries
from tests.deploy.release import Release
from tests.support.audio import AUDIO_DIRECTORY, build_raw_config, build_speech, encode_pcm

pytestmark = pytest.mark.servers
pytest_plugins = ["tests.support.servers"]
DOSE_TEXT = "Start metoprolol 25 mg twice daily."


@pytest.fixture(scope="module")
def release(cluster, postgres, tmp_path_factory):
    with closing(Release(cluster, postgres, tmp_path_factory.mktemp("pods"))) as release:
        yield release


@pytest.fixture(scope="module")
def pods(release, s3, model_volume):
    triton = {"enabled": True, "gpus": 0, "resources": {"requests": {"cpu": 2}}}
    release.install_offline_chart(
        s3,
        model_volume,
        triton=triton,
        vllm={"enabled": True},
        pods={"env": {"STAPES_FAILOVER_SECONDS": 5}},
        **MONITORING_VALUES,
    )
    pods = {name: release.create_pod(name) for name in ["triton", *sorted(ROLES)]}
    triton_directory = subprocess.check_output([ROOT / "scripts/triton.sh", "install"], text=True)
    pods["triton"].path_directories.append(triton_directory.strip())
    start_pods([pods["triton"]])
    start_pods([pods[name] for name in ROLES - {"gateway", "worker"}])
    start_pods([pods["gateway"], pods["worker"]])
    return pods


def test_dictation_batch_job_and_entities_succeed_with_generated_key(release, pods):
    with release.create_client() as client:
        assert client.dictate(AUDIO_DIRECTORY / "dose.flac").text == DOSE_TEXT
        job = client.interactions.submit(AUDIO_DIRECTORY / "question.flac")
        (segment,) = client.interactions.wait(job.id).segments
        assert "warfarin" in segment.text.lower()
        assert segment.speaker
        entities = client.notes.entities(Source(text=DOSE_TEXT)).entities
        assert "metoprolol" in [entity.text for entity in entities]


def test_console_is_served_over_tls(release, pods):
    ca_certificate = release.namespace.read_secret("stapes-gateway-tls")["ca.crt"]
    url = f"https://{pods['gateway'].host}:{pods['gateway'].ports['http']}/"
    response = httpx.get(
        url, verify=ssl.create_default_context(cadata=ca_certificate), trust_env=False
    )
    assert response.raise_for_status().headers["Content-Type"].startswith("text/html")


@pytest.mark.parametrize("component", ["formatter", "triton"])
def test_internal_service_accepts_only_mesh_certificate(pods, component):
    mesh_identity = read_identity(pods["gateway"].volumes["mesh-tls"])
    gateway_identity = read_identity(pods["gateway"].volumes["gateway-tls"])

    def get_status_code(*key_pair):
        credentials = grpc.ssl_channel_credentials(mesh_identity.ca_certificate, *key_pair)
        address = f"{pods[component].host}:{pods[component].ports['grpc']}"
        with grpc.secure_channel(address, credentials, [SERVER_NAME_OPTION]) as channel:
            return channel.unary_unary("/no.Such/Method").future(b"", timeout=30).code()

    assert (
        get_status_code(mesh_identity.private_key, mesh_identity.certificate)
        == grpc.StatusCode.UNIMPLEMENTED
    )
    assert (
        get_status_code(gateway_identity.private_key, gateway_identity.certificate)
        == grpc.StatusCode.UNAVAILABLE
    )
    assert get_status_code() == grpc.StatusCode.UNAVAILABLE


def test_every_prometheus_query_has_data_after_traffic(release, pods):
    with Prometheus(release, list(pods.values())).run_in_background() as prometheus:
        # A histogram quantile or a ratio of rates needs a sample from before the traffic.
        send_traffic(release, build_speech("no", 1))
        prometheus.wait_for_scrapes()
        # A rare drug name triggers a correction, and clipping triggers an audio-health event.
        clipped_audio = 30 * build_speech("sentence", 1)
        send_traffic(release, np.concatenate([build_speech("hydroxyzine", 1), clipped_audio]))
        prometheus.wait_for_scrapes()
        pods["formatter"].kill()  # causes a failover and a failed call
        assert request_dictation_status(release) == grpc.StatusCode.UNAVAILABLE
        start_pods([pods["formatter"]])
        queries = [query for query in list_queries(release) if "vllm:" not in query]
        assert prometheus.find_empty_queries(queries) == []


def test_every_container_exits_zero_on_sigterm(pods):
    statuses = {name: pod.terminate() for name, pod in reversed(pods.items())}
    assert statuses == dict.fromkeys(pods, 0)


def send_traffic(release, audio):
    """Dictates `audio`, then makes one call with an invalid API key."""
    with (
        release.create_client() as client,
        client.stream(build_raw_config(), [encode_pcm(audio)]) as stream,
    ):
        list(stream)
    with release.create_client("wrong") as client, pytest.raises(StapesError, match="key"):
        client.format("no")


def request_dictation_status(release):
    """Returns the gRPC status code of one `Dictate` call, made without the client's retries."""
    fields = {"config": build_raw_config(), "audio": encode_pcm(build_speech("no")), "end": End()}
    requests = (DictateRequest(**{name: value}) for name, value in fields.items())
    with open_channel(*release.get_connection_arguments()) as channel:
        call = DictationServiceStub(channel).Dictate(requests, timeout=120)
        with suppress(grpc.RpcError):
            list(call)
        return call.code()
