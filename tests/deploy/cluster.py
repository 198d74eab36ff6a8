"""Runs a Kubernetes control plane on 127.0.0.1, without a kubelet to start its pods."""

import base64
import json
import ssl
import subprocess
import uuid

import httpx

from tests.support.polling import wait_until
from tests.support.servers import HOST, ServerProcess, find_executable, find_free_ports

CONTROLLERS = (
    "deployment,replicaset,job,serviceaccount,endpointslice,garbagecollector,root-ca-cert-publisher"
)
GROUPS = {
    "deployments": "apps",
    "jobs": "batch",
    "endpointslices": "discovery.k8s.io",
    "selfsubjectaccessreviews": "authorization.k8s.io",
    "customresourcedefinitions": "apiextensions.k8s.io",
}
# Custom resources of the operators. Here they accept any fields, and no controller handles them.
CUSTOM_RESOURCES = (
    ("keda.sh", "v1alpha1", "ScaledObject"),
    ("cert-manager.io", "v1", "Certificate"),
    ("cert-manager.io", "v1", "Issuer"),
    ("monitoring.coreos.com", "v1", "PodMonitor"),
    ("monitoring.coreos.com", "v1", "PrometheusRule"),
)


def build_flags(options):
    return [f"--{name}={value}" for name, value in options.items()]


class Etcd(ServerProcess):
    def start(self):
        self.url, peer_url = (f"http://{HOST}:{port}" for port in find_free_ports(2))
        options = {
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": peer_url,
            "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}",
            "unsafe-no-fsync": "true",
        }
        self.spawn_process([find_executable("etcd"), *build_flags(options)], env={})

    def stop(self):
        self.process.kill()
        self.process.wait()


class Cluster(ServerProcess):
    def __init__(self, directory, etcd):
        super().__init__(directory)
        self.etcd, self.controller_manager = etcd, None
        (self.port,) = find_free_ports(1)
        self.url, self.token = f"https://{HOST}:{self.port}", uuid.uuid4().hex
        self.ca_file = self.directory / "certificates/apiserver.crt"
        (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        key_command = ["openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout"]
        (self.directory / "accounts.key").write_bytes(subprocess.check_output(key_command))
        self.kubeconfig = self.write_kubeconfig(self.token, "default")

    def write_kubeconfig(self, token, namespace):
        cluster = {"server": self.url, "certificate-authority": str(self.ca_file)}
        context = {"cluster": "test", "user": "test", "namespace": namespace}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        path = self.directory / f"kubeconfig-{uuid.uuid4().hex}"
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return str(path)

    def start(self):
        options = {
            "etcd-servers": self.etcd.url,
            "bind-address": HOST,
            "advertise-address": HOST,
            "secure-port": self.port,
            "cert-dir": "certificates",
            "endpoint-reconciler-type": "none",
            "watch-cache": "false",  # unsupported by this etcd version
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "allow-privileged": "true",  # leaves the rejection to Pod Security admission
            "service-account-issuer": self.url,
            "service-account-key-file": "accounts.key",
            "service-account-signing-key-file": "accounts.key",
            "service-cluster-ip-range": "198.51.100.0/24",
        }
        self.spawn_process([find_executable("kube-apiserver"), *build_flags(options)], env={})
        wait_until(self._is_ready, 180, ignored_errors=(OSError, httpx.TransportError))
        api_server = self.process
        options = {
            "kubeconfig": self.kubeconfig,
            "controllers": CONTROLLERS,
            "leader-elect": "false",
            "secure-port": 0,
            "kube-api-qps": 200,
        }
        self.spawn_process(
            [find_executable("kube-controller-manager"), *build_flags(options)], env={}
        )
        self.controller_manager, self.process = self.process, api_server

    def _is_ready(self):
        self.client = httpx.Client(
            base_url=self.url,
            verify=ssl.create_default_context(cafile=self.ca_file),
            trust_env=False,
            timeout=60,
        )
        return self.client.get("/readyz", headers=self._build_headers(self.token)).is_success

    def stop(self):
        for process in filter(None, (self.controller_manager, self.process)):
            process.kill()
            process.wait()

    def _build_headers(self, token):
        return {"Authorization": f"Bearer {token}"}

    def send_request(self, method, path, body=None, namespace=None, token=None, **query):
        """Requests `path`, such as "pods/NAME/status", and returns the JSON response.

        Raises `KubernetesApiError` if the response has an error status.
        """
        group = GROUPS.get(path.partition("/")[0])
        prefix = f"/apis/{group}/v1" if group else "/api/v1"
        scope = f"/namespaces/{namespace}" if namespace else ""
        headers = self._build_headers(token or self.token)
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        url = f"{prefix}{scope}/{path}"
        response = self.client.request(method, url, json=body, headers=headers, params=query)
        if response.is_error:
            raise KubernetesApiError(response.text)
        return response.json()

    def create_custom_resource_definitions(self):
        for group, version, kind in CUSTOM_RESOURCES:
            plural = f"{kind.lower()}s"
            schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
            version_spec = {"name": version, "served": True, "storage": True}
            spec = {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [version_spec | {"schema": {"openAPIV3Schema": schema}}],
            }
            body = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
            self.send_request("POST", "customresourcedefinitions", body)


class KubernetesApiError(Exception):
    pass


class Namespace:
    """A new namespace that enforces the `restricted` Pod Security Standard."""

    def __init__(self, cluster):
        self.cluster, self.name = cluster, f"site-{uuid.uuid4().hex[:8]}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.send_request(
            "POST", "namespaces", {"metadata": {"name": self.name, "labels": labels}}
        )
        wait_until(
            lambda: self.send_request("GET", "serviceaccounts/default"),
            ignored_errors=KubernetesApiError,
        )

    def send_request(self, method, path, body=None, **options):
        return self.cluster.send_request(method, path, body, self.name, **options)

    def list_resources(self, resource_type, **query):
        return self.send_request("GET", resource_type, **query)["items"]

    def create_secret(self, secret_name, data):
        self.send_request(
            "POST", "secrets", {"metadata": {"name": secret_name}, "stringData": data}
        )

    def read_secret(self, secret_name):
        data = self.send_request("GET", f"secrets/{secret_name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def create_token(self, service_account):
        response = self.send_request(
            "POST", f"serviceaccounts/{service_account}/token", {"spec": {}}
        )
        return response["status"]["token"]
