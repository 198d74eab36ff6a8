"""Runs Prometheus with the chart's PodMonitor, and lists the chart's PromQL queries."""

import json
import math
import re

import httpx

from tests.support.polling import wait_until
from tests.support.servers import HOST, ServerProcess, find_executable, find_free_ports

MONITORING_VALUES = {
    "monitoring": {"podMonitor": True, "prometheusRule": True, "dashboard": True},
    "autoscaling": {"keda": {"enabled": True, "prometheusUrl": "http://prometheus.invalid"}},
}


def list_queries(release):
    """Returns the PromQL queries of the dashboard, KEDA and the alerts (thresholds removed)."""
    (monitor,) = release.list_manifests("PodMonitor")
    job = monitor["spec"]["podMetricsEndpoints"][0]["relabelings"][0]["replacement"]
    (dashboard,) = (
        json.loads(manifest["data"]["stapes.json"])
        for manifest in release.list_manifests("ConfigMap")
    )
    (prometheus_rule,) = release.list_manifests("PrometheusRule")
    rules = prometheus_rule["spec"]["groups"][0]["rules"]
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", ())]
    scalers = release.list_manifests("ScaledObject")
    triggers = [trigger for scaler in scalers for trigger in scaler["spec"]["triggers"]]
    return [
        *(
            target["expr"].replace("$job", job).replace("$__rate_interval", "5m")
            for target in targets
        ),
        *(re.sub(r"^absent| [<>] [\d.]+$", "", rule["expr"]) for rule in rules),
        *(trigger["metadata"]["query"] for trigger in triggers),
    ]


class Prometheus(ServerProcess):
    def __init__(self, release, pods):
        super().__init__(release.directory / "prometheus")
        self.directory.mkdir()
        self.release, self.pods = release, pods
        self.address = f"{HOST}:{find_free_ports(1)[0]}"

    def _build_scrape_config(self, endpoint, pods):
        """Returns the scrape config of a PodMonitor `endpoint`, with `pods` as static targets."""
        targets = [
            {
                "targets": [f"{pod.host}:{pod.ports[endpoint['port']]}"],
                "labels": {
                    "__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", name): value
                    for name, value in pod.labels.items()
                },
            }
            for pod in pods
            if endpoint["port"] in pod.ports
        ]
        relabelings = [
            {re.sub("Label", "_label", key): value for key, value in relabeling.items()}
            for relabeling in endpoint["relabelings"]
        ]
        scrape_config = {"job_name": endpoint["port"], "scheme": endpoint.get("scheme", "http")}
        if tls := endpoint.get("tlsConfig"):
            secret = tls["ca"]["secret"]
            ca_certificate = self.release.namespace.read_secret(secret["name"])[secret["key"]]
            (self.directory / "ca.crt").write_text(ca_certificate)
            scrape_config["tls_config"] = {"ca_file": "ca.crt", "server_name": tls["serverName"]}
        return scrape_config | {"static_configs": targets, "relabel_configs": relabelings}

    def start(self):
        (monitor,) = (manifest["spec"] for manifest in self.release.list_manifests("PodMonitor"))
        selector = monitor["selector"]["matchLabels"].items()
        pods = [pod for pod in self.pods if selector <= pod.labels.items()]
        scrapes = [
            self._build_scrape_config(endpoint, pods) for endpoint in monitor["podMetricsEndpoints"]
        ]
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": scrapes}
        (self.directory / "config.json").write_text(json.dumps(config))
        options = "--config.file=config.json", "--storage.tsdb.path=data"
        self.spawn_process(
            [find_executable("prometheus"), *options, f"--web.listen-address={self.address}"],
            env={},
        )
        self.wait_for_scrapes()

    def stop(self):
        self.process.kill()
        self.process.wait()

    def query_values(self, query):
        url = f"http://{self.address}/api/v1/query"
        response = httpx.get(url, params={"query": query}, trust_env=False, timeout=30)
        samples = response.raise_for_status().json()["data"]["result"]
        values = (float(sample["value"][1]) for sample in samples)
        return [value for value in values if math.isfinite(value)]

    def wait_for_scrapes(self):
        """Waits until every pod has been scraped successfully after the current time."""
        (now,) = wait_until(
            lambda: self.query_values("vector(time())"), ignored_errors=httpx.HTTPError
        )
        scraped_count_query = f"count(timestamp(up) > {now} and up == 1)"
        wait_until(
            lambda: self.query_values(scraped_count_query) == [len(self.pods)], interval_seconds=0.3
        )

    def find_empty_queries(self, queries):
        """Returns the `queries` that still have no finite value after 20 s."""
        assert queries
        try:
            wait_until(lambda: all(map(self.query_values, queries)), 20, interval_seconds=1)
        except AssertionError:
            return [query for query in queries if not self.query_values(query)]
        return []
