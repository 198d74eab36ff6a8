"""Installs the Helm chart in a dedicated namespace and runs its pods."""

import random
import uuid
from concurrent.futures import ThreadPoolExecutor

import yaml

from stapes.client import Client
from tests.deploy.chart import CHART, COMPONENT_LABEL, REQUIRED_VALUES, run_helm
from tests.deploy.cluster import Namespace
from tests.deploy.pods import Pod
from tests.support.polling import wait_until
from tests.support.servers import BUCKET

OFFLINE_MODEL_VALUES = {"existingClaim": "models", "offline": True}
PENDING_HOOK_SELECTOR = "status.phase=Pending,spec.restartPolicy=Never"


class Release:
    def __init__(self, cluster, postgres, directory):
        self.namespace, self.directory = Namespace(cluster), directory
        self.database = f"chart_{uuid.uuid4().hex}"
        postgres.execute(f"CREATE DATABASE {self.database}")
        self.namespace.create_secret("database", {"uri": postgres.get_url(self.database)})
        self.claims = {}  # directory by PersistentVolumeClaim name
        self.hook_results = []  # the exit status and output of each hook's pod
        self._pods = []
        self._subnet = f"127.{random.randrange(1, 255)}.{random.randrange(255)}"
        self._hosts = {}

    def get_host(self, component):
        return self._hosts.setdefault(component, f"{self._subnet}.{len(self._hosts) + 1}")

    def get_service_addresses(self):
        """Returns the address of the pod that each Service selects, by Service name."""
        return {
            service["metadata"]["name"]: self.get_host(service["spec"]["selector"][COMPONENT_LABEL])
            for service in self.namespace.list_resources("services")
        }

    def run_helm(self, *arguments, values=None):
        options = "--namespace", self.namespace.name
        return run_helm(
            *arguments, *options, values=values, kubeconfig=self.namespace.cluster.kubeconfig
        )

    def deploy_chart(self, command, *options, **values):
        return self.run_helm_with_hooks(
            command, "stapes", CHART, *options, values=REQUIRED_VALUES | values
        )

    def run_helm_with_hooks(self, *arguments, values=None, hook_flags=()):
        """Runs Helm with `arguments`, waits for it to exit, and returns its stdout.

        Meanwhile runs each pending hook pod, with `hook_flags` appended to its command.
        """
        with ThreadPoolExecutor() as pool:
            future = pool.submit(self.run_helm, *arguments, values=values)
            wait_until(
                lambda: self._run_hooks(hook_flags) or future.done(), 600, interval_seconds=0.2
            )
            return future.result()

    def install_offline_chart(self, s3, model_volume, **values):
        """Installs the chart in offline mode, with `model_volume` as its model cache."""
        keys = {name: value for name, value in s3.environment.items() if "KEY" in name}
        self.namespace.create_secret("s3", keys)
        self.claims["models"] = model_volume
        audio = {
            "url": f"s3://{BUCKET}/{self.database}",
            "endpoint": s3.environment["AWS_ENDPOINT_URL"],
            "allowHttp": True,
            "region": "us-east-1",
            "existingSecret": "s3",
        }
        tls = {"gateway": {"hosts": [self.get_host("gateway")]}}
        self.deploy_chart("install", audio=audio, models=OFFLINE_MODEL_VALUES, tls=tls, **values)

    def get_connection_arguments(self, api_key=None):
        """Returns (gateway address, API key, CA file); `api_key` defaults to the generated key."""
        ca_file = self.directory / "ca.crt"
        ca_file.write_text(self.namespace.read_secret("stapes-gateway-tls")["ca.crt"])
        api_key = api_key or self.namespace.read_secret("stapes-api-key")["key"]
        return f"{self.get_host('gateway')}:50051", api_key, ca_file

    def create_client(self, api_key=None):
        return Client(*self.get_connection_arguments(api_key))

    def _run_hooks(self, hook_flags):
        for manifest in self.namespace.list_resources("pods", fieldSelector=PENDING_HOOK_SELECTOR):
            pod = Pod(self, manifest)
            command = *pod.container["command"], *hook_flags
            self.hook_results.append(pod.run_container(pod.container, *command))
            status = {"phase": "Failed" if self.hook_results[-1][0] else "Succeeded"}
            self.namespace.send_request(
                "PATCH", f"pods/{manifest['metadata']['name']}/status", {"status": status}
            )

    def list_pods(self, component, **query):
        return self.namespace.list_resources(
            "pods", labelSelector=f"{COMPONENT_LABEL}={component}", **query
        )

    def create_pod(self, component):
        """Returns an unstarted `Pod` for `component`, after the cluster admits its manifest."""
        manifests = wait_until(lambda: self.list_pods(component), interval_seconds=0.2)
        self._pods.append(Pod(self, manifests[0]))
        return self._pods[-1]

    def list_manifests(self, kind):
        manifests = yaml.safe_load_all(self.run_helm("get", "manifest", "stapes"))
        return [manifest for manifest in manifests if manifest and manifest["kind"] == kind]

    def close(self):
        for pod in self._pods:
            pod.kill()
