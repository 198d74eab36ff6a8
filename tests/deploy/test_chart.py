"""Tests the chart's rendered manifests and its validation of values."""

import re

import pytest

from tests.deploy.chart import (
    COMPONENT_LABEL,
    ROLES,
    HelmError,
    get_environment,
    get_pod_spec,
    render_chart,
)

pytestmark = pytest.mark.servers
GPU_COMPONENTS = {"triton": {"enabled": True}, "vllm": {"enabled": True}}


@pytest.fixture(scope="module")
def default_manifests():
    return render_chart()


@pytest.fixture(scope="module")
def gpu_manifests():
    return render_chart("gpu")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            {"image": {}, "database": {}, "audio": {}},
            "audio.url.*database.existingSecret.*image.repo",
        ),
        ({"audio": {"url": "/var/audio"}}, "audio/url"),
        ({"audio": {"url": "s3://a", "endpoint": "http://s3"}}, "audio.allowHttp"),
        ({"access": {"apiKeys": {"enabled": False}}}, "callers must authenticate"),
        ({"access": {"apiKeys": {"scopes": ["root"]}}}, "apiKeys/scopes"),
        ({"access": {"oidc": {"issuer": "https://id.example.org"}}}, "oidc.audience"),
        ({"access": {"oidc": {"issuer": "http://id", "audience": "a"}}}, "oidc/issuer"),
        ({"models": {"offline": True}}, "models.existingClaim"),
        ({"vllm": {"enabled": True}, "llm": {"url": "https://llm/v1"}}, "not both"),
        ({"autoscaling": {"keda": {"enabled": True}}}, "prometheusUrl"),
        ({"tls": {"gateway": {"issuerRef": {"name": "site"}}}}, "tls.certManager"),
        ({"ingress": {"http": {"host": "a"}, "grpc": {"host": "a"}}}, "must differ"),
        ({"service": {"type": "LoadBalancer"}}, "ipBlock"),
        ({"gateway": {"minReplicas": 9}}, "gateway.maxReplicas is below"),
        ({"gateway": {"replicas": 3}}, "replicas"),
        ({"diarizer": {"enabled": False}}, "diarizer/enabled"),
        ({"triton": {"gpus": 2}}, "triton/gpus"),
        ({"retentionDay": 30}, "retentionDay"),
    ],
)
def test_invalid_values_fail_with_field_name(values, message):
    with pytest.raises(HelmError, match=re.compile(message, re.DOTALL)):
        render_chart(**values)


def test_default_gateway_has_tls_and_mounts_only_key_hashes(default_manifests):
    gateway = default_manifests["Deployment"]["gateway"]
    assert {"STAPES_TLS_DIR", "STAPES_KEYS_FILE"} <= get_environment(gateway).keys()
    (keys,) = (
        volume["secret"] for volume in get_pod_spec(gateway)["volumes"] if volume["name"] == "keys"
    )
    assert [item["key"] for item in keys["items"]] == ["keys"]
    assert default_manifests["Secret"]["api-key"] != render_chart()["Secret"]["api-key"]


def test_secrets_are_mounted_only_by_their_consumers():
    objects = render_chart(**GPU_COMPONENTS)
    consumers_by_secret = {
        secret: {
            name
            for name, manifest in objects["Deployment"].items()
            if f"'{secret}'" in str(manifest)
        }
        for secret in ["database", *(f"stapes-{name}" for name in objects["Secret"])]
    }
    assert consumers_by_secret == {
        "database": {"gateway", "worker"},
        "stapes-api-key": {"gateway"},
        "stapes-gateway-tls": {"gateway"},
        "stapes-vllm": {"corrector", "notes", "vllm"},
        "stapes-mesh-tls": ROLES | set(GPU_COMPONENTS),
        "stapes-mesh-ca": set(),
        "stapes-gateway-ca": set(),
    }


def test_existing_secrets_replace_generated_secrets():
    objects = render_chart(
        tls={"gateway": {"existingSecret": "our-gateway"}, "mesh": {"existingSecret": "our-mesh"}},
        access={"apiKeys": {"existingSecret": "our-keys"}},
        llm={"existingSecret": "our-llm"},
        **GPU_COMPONENTS,
    )
    assert "Secret" not in objects
    assert set(re.findall(r"our-\w+", str(objects))) == {
        "our-gateway",
        "our-mesh",
        "our-keys",
        "our-llm",
    }


def test_cert_manager_issues_mounted_tls_secrets(gpu_manifests):
    secret_names = {
        manifest["spec"]["secretName"] for manifest in gpu_manifests["Certificate"].values()
    }
    assert {"stapes-mesh-tls", "stapes-gateway-tls"} <= secret_names
    assert gpu_manifests["Secret"].keys() == {"api-key", "vllm"}
    issuers = {
        manifest["spec"]["issuerRef"]["name"] for manifest in gpu_manifests["Certificate"].values()
    }
    assert issuers == {
        manifest["metadata"]["name"] for manifest in gpu_manifests["Issuer"].values()
    }
    mesh = gpu_manifests["Certificate"]["mesh-tls"]["spec"]
    assert {"server auth", "client auth"} <= set(mesh["usages"])
    assert mesh["dnsNames"] == ["stapes-mesh", "stapes-vllm"]


def list_allowed_connections(policies, direction):
    """Returns (caller, callee, port) for every connection allowed between two components."""
    connections = set()
    for name, policy in policies.items():
        for rule in policy["spec"].get(direction) or ():
            for peer in rule.get("from") or rule.get("to") or ():
                if (
                    peer_name := peer.get("podSelector", {})
                    .get("matchLabels", {})
                    .get(COMPONENT_LABEL)
                ):
                    endpoints = (peer_name, name) if direction == "ingress" else (name, peer_name)
                    connections |= {(*endpoints, port["port"]) for port in rule["ports"]}
    return connections


def get_external_ports(policy):
    rules = (rule for rule in policy["spec"]["egress"] if "podSelector" not in str(rule))
    return {port["port"] for rule in rules for port in rule["ports"]}


def test_network_policies_allow_only_configured_connections(gpu_manifests):
    expected_connections = {
        ("corrector", "vllm", 8000),
        ("notes", "vllm", 8000),
        ("load-test", "gateway", 50051),
    }
    for name, deployment in gpu_manifests["Deployment"].items():
        for callee, port in re.findall(r"kubernetes:///stapes-(\w+):(\d+)", str(deployment)):
            expected_connections.add((name, callee, int(port)))
    policies = gpu_manifests["NetworkPolicy"]
    assert list_allowed_connections(policies, "ingress") == expected_connections
    assert list_allowed_connections(policies, "egress") == expected_connections
    assert len(expected_connections) == 16
    default_deny = policies["default-deny"]["spec"]
    assert default_deny.keys() == {"podSelector", "policyTypes"}
    assert default_deny["policyTypes"] == ["Ingress", "Egress"]
    for workload in [*gpu_manifests["Deployment"].values(), *gpu_manifests["Job"].values()]:
        labels = workload["spec"]["template"]["metadata"]["labels"]
        assert default_deny["podSelector"]["matchLabels"].items() <= labels.items()


def test_external_egress_is_limited_to_required_ports(default_manifests):
    policies = default_manifests["NetworkPolicy"]
    assert (
        get_external_ports(policies["formatter"]) == get_external_ports(policies["notes"]) == {53}
    )
    assert get_external_ports(policies["migration"]) == {53, 5432}
    assert get_external_ports(policies["recognizer"]) == {53, 443}
    policies = render_chart(
        audio={"url": "s3://a", "endpoint": "https://s3.example.org:9000/"},
        llm={"url": "http://llm.example.org/v1"},
        models={"offline": True, "existingClaim": "models"},
    )["NetworkPolicy"]
    assert get_external_ports(policies["worker"]) == {53, 443, 6443, 5432, 9000}
    assert get_external_ports(policies["notes"]) == {53, 80}
    assert get_external_ports(policies["recognizer"]) == {53}


def test_empty_peer_list_denies_ingress():
    policies = render_chart(networkPolicy={"clients": [], "prometheus": []})["NetworkPolicy"]
    (rule,) = policies["gateway"]["spec"]["ingress"]
    assert [peer["podSelector"]["matchLabels"][COMPONENT_LABEL] for peer in rule["from"]] == [
        "load-test"
    ]
    assert all(rule["from"] for rule in policies["formatter"]["spec"]["ingress"])


def test_only_triton_and_vllm_have_gpu_limits_and_tolerations(gpu_manifests):
    for name, deployment in gpu_manifests["Deployment"].items():
        pod = get_pod_spec(deployment)
        assert pod["containers"][0]["resources"]["limits"].get("nvidia.com/gpu") == (
            1 if name in GPU_COMPONENTS else None
        )
        assert ("tolerations" in pod) == (name in GPU_COMPONENTS)
    (init_container,) = get_pod_spec(gpu_manifests["Deployment"]["triton"])["initContainers"]
    assert {"name": "STAPES_DEVICE", "value": "cuda"} in init_container["env"]


def test_deployment_has_either_autoscaler_or_fixed_replicas(gpu_manifests):
    def list_fixed_replica_deployments(manifests):
        return {
            name
            for name, manifest in manifests["Deployment"].items()
            if "replicas" in manifest["spec"]
        }

    assert (
        gpu_manifests["ScaledObject"].keys()
        == gpu_manifests["PodDisruptionBudget"].keys()
        == ROLES | set(GPU_COMPONENTS)
    )
    assert not list_fixed_replica_deployments(gpu_manifests)
    assert "HorizontalPodAutoscaler" not in gpu_manifests
    hpa_manifests = render_chart(notes={"minReplicas": 2, "maxReplicas": 2}, **GPU_COMPONENTS)
    assert list_fixed_replica_deployments(hpa_manifests) == {
        "notes",
        "triton",
        "vllm",
    }  # CPU use does not reflect GPU load
    assert hpa_manifests["HorizontalPodAutoscaler"].keys() == ROLES - {"notes"}


def test_grace_period_exceeds_drain_timeout():
    deployments = render_chart(drainSeconds=3600, triton={"enabled": True})["Deployment"]
    for name, deployment in deployments.items():
        pod = get_pod_spec(deployment)
        drain_seconds = int(get_environment(deployment)["STAPES_DRAIN_SECONDS"])
        pre_stop_seconds = pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"]
        assert pod["terminationGracePeriodSeconds"] > pre_stop_seconds + drain_seconds
        assert drain_seconds == 3600 or name == "triton"


def test_component_values_override_pod_defaults():
    yaml_special_value = 'a: "b" #c\n'
    deployments = render_chart(
        pods={
            "env": {"STAPES_THREADS": 3, "NOTE": yaml_special_value},
            "nodeSelector": {"a": "b"},
            "user": None,
        },
        worker={
            "env": {"STAPES_THREADS": 2_000_000},
            "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1},
        },
    )["Deployment"]
    worker, gateway = deployments["worker"], deployments["gateway"]
    assert get_environment(worker)["STAPES_THREADS"] == "2000000"
    assert get_environment(gateway)["STAPES_THREADS"] == "3"
    assert get_environment(worker)["NOTE"] == yaml_special_value
    assert get_pod_spec(worker)["nodeSelector"] == {"a": "b"}
    assert "runAsUser" not in get_pod_spec(worker)["securityContext"]
    assert worker["spec"]["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}


def test_service_names_are_valid_and_unique_at_max_release_name_length():
    first, second = (render_chart(release_name="a" * 52 + suffix)["Service"] for suffix in "12")
    assert max(map(len, first)) <= 63
    assert not first.keys() & second.keys()
