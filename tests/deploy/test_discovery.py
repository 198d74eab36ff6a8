"""Tests `stapes.runtime.discovery` on a real API server, with the chart's service accounts.

The real controller writes the EndpointSlices. Nothing connects to the addresses in them.
"""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.deploy.chart import get_environment
from tests.support.polling import wait_until

pytestmark = pytest.mark.servers
pytest_plugins = ["tests.support.servers"]
# Runs in a subprocess, since the watcher cannot be stopped.
WATCHER_PROGRAM = """
import sys
from stapes.runtime.discovery import get_resolver
get_addresses = get_resolver(sys.argv[1])
for _ in sys.stdin:
    print(*get_addresses(), flush=True)
"""


@contextmanager
def run_watcher(address, kubeconfig):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", WATCHER_PROGRAM, address]
    with subprocess.Popen(command, env={"KUBECONFIG": kubeconfig}, **pipes) as process:

        def get_addresses():
            print(file=process.stdin, flush=True)
            line = process.stdout.readline()
            assert line, "the watcher process exited"
            return line.split()

        yield get_addresses


def test_resolver_tracks_ready_endpoints_across_api_server_restart(release, cluster):
    release.deploy_chart("install", "--no-hooks", recognizer={"minReplicas": 3, "maxReplicas": 3})
    namespace = release.namespace
    cluster.send_request("POST", "nodes", {"metadata": {"name": namespace.name}})
    wait_until(lambda: len(release.list_pods("recognizer")) == 3)
    pod_names = dict(
        enumerate((pod["metadata"]["name"] for pod in release.list_pods("recognizer")), 1)
    )
    for name in pod_names.values():
        binding = {"metadata": {"name": name}, "target": {"name": namespace.name}}
        namespace.send_request("POST", f"pods/{name}/binding", binding)

    def set_pod_status(pod_number, is_ready):
        address = f"192.0.2.{pod_number}"  # reserved for documentation
        status = {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}
        status["conditions"] = [{"type": "Ready", "status": str(is_ready)}]
        namespace.send_request("PATCH", f"pods/{pod_names[pod_number]}/status", {"status": status})

    def wait_for_endpoints(*pod_numbers):
        wait_until(
            lambda: get_addresses() == [f"192.0.2.{pod_number}:50051" for pod_number in pod_numbers]
        )

    gateway = namespace.send_request("GET", "deployments/stapes-gateway")
    address = get_environment(gateway)["STAPES_RECOGNIZER_ADDRESS"]
    kubeconfig = cluster.write_kubeconfig(namespace.create_token("stapes-gateway"), namespace.name)
    with run_watcher(address, kubeconfig) as get_addresses:
        wait_for_endpoints()
        set_pod_status(2, is_ready=False)
        set_pod_status(1, is_ready=True)
        wait_for_endpoints(1)
        set_pod_status(2, is_ready=True)
        set_pod_status(3, is_ready=True)
        wait_for_endpoints(1, 2, 3)
        set_pod_status(1, is_ready=False)
        wait_for_endpoints(2, 3)
        namespace.send_request("DELETE", f"pods/{pod_names[2]}")  # now terminating, but still Ready
        wait_for_endpoints(3)

        cluster.stop()
        try:
            assert get_addresses() == ["192.0.2.3:50051"]
        finally:
            cluster.start()
        assert get_addresses() == ["192.0.2.3:50051"]
        set_pod_status(1, is_ready=True)
        wait_for_endpoints(1, 3)
        namespace.send_request("DELETE", f"pods/{pod_names[3]}", gracePeriodSeconds=0)
        wait_for_endpoints(1)
        namespace.send_request("DELETE", "services/stapes-recognizer")
        wait_for_endpoints()


def test_service_accounts_can_only_watch_endpoints_in_their_namespace(release, cluster):
    release.deploy_chart("install", "--no-hooks")
    namespace = release.namespace

    def is_allowed(account, verb, resource, namespace_name=namespace.name):
        group = "discovery.k8s.io" if resource == "endpointslices" else ""
        attributes = {
            "verb": verb,
            "group": group,
            "resource": resource,
            "namespace": namespace_name,
        }
        body = {"spec": {"resourceAttributes": attributes}}
        token = namespace.create_token(f"stapes-{account}")
        review = cluster.send_request("POST", "selfsubjectaccessreviews", body, token=token)
        return review["status"]["allowed"]

    assert is_allowed("worker", "watch", "endpointslices")
    assert not is_allowed("worker", "watch", "endpointslices", "default")
    assert not is_allowed("gateway", "update", "endpointslices")
    assert not is_allowed("gateway", "get", "secrets")
    assert not is_allowed("gateway", "list", "pods")
    assert not is_allowed("formatter", "list", "endpointslices")
    (formatter, *_) = wait_until(lambda: release.list_pods("formatter"))
    assert not any("projected" in volume for volume in formatter["spec"]["volumes"])  # no token
