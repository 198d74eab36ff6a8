"""Tests `helm install` and `helm upgrade` on a real API server with `restricted` Pod Security."""

import hashlib

import pytest
from cryptography import x509

from stapes.store.schema import metadata
from tests.deploy.chart import COMPONENT_LABEL, ROLES, HelmError, build_example_flags
from tests.deploy.cluster import KubernetesApiError
from tests.support.polling import wait_until

pytestmark = pytest.mark.servers
pytest_plugins = ["tests.support.servers"]
GENERATED_SECRETS = ("api-key", "gateway-ca", "gateway-tls", "mesh-ca", "mesh-tls")


def list_admitted_components(release, revision):
    pods = release.namespace.list_resources("pods")
    matching_pods = [
        pod for pod in pods if pod["metadata"].get("annotations", {}).get("revision") == revision
    ]
    return {pod["metadata"]["labels"][COMPONENT_LABEL] for pod in matching_pods} - {"migration"}


def build_pod_values(revision):
    return {"annotations": {"revision": revision}}


def read_generated_secrets(release):
    return {name: release.namespace.read_secret(f"stapes-{name}") for name in GENERATED_SECRETS}


def parse_certificate(secret):
    return x509.load_pem_x509_certificate(secret["tls.crt"].encode())


def test_install_and_upgrade_admit_all_pods_and_preserve_secrets(release, postgres):
    notes = release.deploy_chart("install", pods=build_pod_values("first"))
    wait_until(
        lambda: list_admitted_components(release, "first") == ROLES - {"corrector"},
        interval_seconds=0.2,
    )
    tables = postgres.execute("SELECT tablename FROM pg_tables", release.database)
    assert set(metadata.tables) <= {name for (name,) in tables}
    initial_secrets = read_generated_secrets(release)
    key = initial_secrets["api-key"]["key"]
    assert hashlib.sha256(key.encode()).hexdigest() in initial_secrets["api-key"]["keys"]
    assert key not in notes
    assert initial_secrets["mesh-tls"]["ca.crt"] != initial_secrets["gateway-tls"]["ca.crt"]

    gpu_components = {"triton": {"enabled": True}, "vllm": {"enabled": True}}
    release.deploy_chart("upgrade", pods=build_pod_values("second"), **gpu_components)
    wait_until(
        lambda: list_admitted_components(release, "second") == ROLES | set(gpu_components),
        interval_seconds=0.2,
    )
    assert read_generated_secrets(release) == initial_secrets
    llm_key = release.namespace.read_secret("stapes-vllm")

    # A new host name or an upcoming expiry reissues the certificate from the same CA.
    expiry_patch = {"metadata": {"annotations": {"stapes/expires": "2020-01-01"}}}
    release.namespace.send_request("PATCH", "secrets/stapes-mesh-tls", expiry_patch)
    tls = {"gateway": {"hosts": ["stapes.example.org"]}}
    release.deploy_chart("upgrade", "--force-conflicts", tls=tls, **gpu_components)
    renewed_secrets = read_generated_secrets(release)
    assert {
        name for name in GENERATED_SECRETS if renewed_secrets[name] != initial_secrets[name]
    } == {"gateway-tls", "mesh-tls"}
    assert release.namespace.read_secret("stapes-vllm") == llm_key
    for prefix in ("gateway", "mesh"):
        ca_certificate = parse_certificate(initial_secrets[f"{prefix}-ca"])
        parse_certificate(renewed_secrets[f"{prefix}-tls"]).verify_directly_issued_by(
            ca_certificate
        )
    extensions = parse_certificate(renewed_secrets["gateway-tls"]).extensions
    names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert x509.DNSName("stapes.example.org") in names
    assert [status for status, _ in release.hook_results] == [0, 0, 0]

    # Control: the namespace rejects the same pod spec if it is privileged.
    spec = release.list_pods("formatter")[0]["spec"]
    spec["containers"][0]["securityContext"] |= {
        "privileged": True,
        "allowPrivilegeEscalation": True,
    }
    with pytest.raises(KubernetesApiError, match=r"violates PodSecurity.*restricted.*privileged"):
        release.namespace.send_request(
            "POST", "pods", {"metadata": {"name": "control"}, "spec": spec}
        )


@pytest.mark.parametrize(
    ("example_names", "components"),
    [(["cpu"], ROLES - {"corrector"}), (["gpu", "air-gap"], ROLES | {"triton", "vllm"})],
)
def test_example_values_install_expected_components(release, example_names, components):
    release.deploy_chart(
        "install",
        "--no-hooks",
        *build_example_flags(*example_names),
        pods=build_pod_values("example"),
    )
    wait_until(
        lambda: list_admitted_components(release, "example") == components, interval_seconds=0.2
    )


def test_failed_migration_aborts_upgrade_before_rollout(release):
    release.deploy_chart("install", "--no-hooks")
    release.namespace.create_secret("wrong", {"uri": "mysql://127.0.0.1/stapes"})
    with pytest.raises(HelmError, match="pre-upgrade"):
        release.deploy_chart("upgrade", database={"existingSecret": "wrong"})
    assert "STAPES_DATABASE_URL" in release.hook_results[0][1]
    assert {
        deployment["metadata"]["generation"]
        for deployment in release.namespace.list_resources("deployments")
    } == {1}
