"""Service discovery: a fixed list of addresses, or the endpoints of a Kubernetes Service."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from stapes.errors import InvalidInputError
from stapes.runtime.extras import require_extra
from stapes.runtime.tls import parse_address

KUBERNETES_PREFIX = "kubernetes:///"
NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
WATCH_TIMEOUT_SECONDS = 60  # then the slices are listed again, in case the watch has stalled
RETRY_DELAY_SECONDS = 1
Resolver = Callable[[], tuple[str, ...]]  # returns the ready addresses at once, from any thread
log = logging.getLogger(__name__)


@cache
def get_resolver(address: str) -> Resolver:
    """Returns the resolver of `address`, a HOST:PORT list or `kubernetes:///SERVICE:PORT`."""
    if address.startswith(KUBERNETES_PREFIX):
        service, port = parse_address(address.removeprefix(KUBERNETES_PREFIX))
        return EndpointSliceWatcher(service, port, *_connect_to_cluster()).get_ready_addresses
    addresses = tuple(part.strip() for part in address.split(",") if part.strip())
    for replica in addresses or [address]:
        parse_address(replica)
    return lambda: addresses


class EndpointSliceWatcher:
    """Tracks a Service's ready endpoints, and keeps the last list during an API outage."""

    def __init__(self, service: str, port: int, client: Any, namespace: str) -> None:
        from kubernetes.client import DiscoveryV1Api

        self._service = service
        self._port = port
        self._list_slices = DiscoveryV1Api(client).list_namespaced_endpoint_slice
        self._query = {
            "namespace": namespace,
            "label_selector": f"kubernetes.io/service-name={service}",
            "_request_timeout": (5, WATCH_TIMEOUT_SECONDS + 5),
        }
        self._addresses: tuple[str, ...] = ()
        threading.Thread(target=self._watch_endpoints, name="discovery", daemon=True).start()

    def get_ready_addresses(self) -> tuple[str, ...]:
        return self._addresses

    def _watch_endpoints(self) -> None:
        while True:
            try:
                for slices in self._watch_slices():
                    hosts = {host for item in slices.values() for host in _get_ready_hosts(item)}
                    self._addresses = tuple(f"{host}:{self._port}" for host in sorted(hosts))
            except Exception as error:  # the client raises its own errors, urllib3's and ssl's
                reason = getattr(error, "status", None) or type(error).__name__
                log.warning("cannot watch the endpoints of %s: %s", self._service, reason)
            time.sleep(RETRY_DELAY_SECONDS)

    def _watch_slices(self) -> Iterator[dict[str, Any]]:
        """Yields the EndpointSlices by name, initially and after each change."""
        from kubernetes.watch import Watch

        # As plain JSON: the client's models refuse a slice that has no endpoints.
        listing = self._list_slices(**self._query, _preload_content=False).json()
        slices = {item["metadata"]["name"]: item for item in listing["items"]}
        yield slices
        version = listing["metadata"]["resourceVersion"]
        query = dict(self._query, resource_version=version, timeout_seconds=WATCH_TIMEOUT_SECONDS)
        for change in Watch(return_type="object").stream(self._list_slices, **query):
            name = change["raw_object"]["metadata"]["name"]
            slices[name] = {} if change["type"] == "DELETED" else change["raw_object"]
            yield slices


def _get_ready_hosts(endpoint_slice: dict[str, Any]) -> Iterator[str]:
    for endpoint in endpoint_slice.get("endpoints") or ():
        conditions = endpoint.get("conditions", {})
        if conditions.get("ready", True) and not conditions.get("terminating"):
            host = endpoint["addresses"][0]
            yield f"[{host}]" if ":" in host else host


def _connect_to_cluster() -> tuple[Any, str]:
    """Returns an API client and namespace from `KUBECONFIG`, or the pod's service account."""
    with require_extra("kubernetes"):
        from kubernetes import client, config

    try:
        if path := os.environ.get("KUBECONFIG"):
            context = config.list_kube_config_contexts(path)[1]["context"]
            return config.new_client_from_config(path), context.get("namespace", "default")
        configuration = client.Configuration()
        config.load_incluster_config(configuration)
        return client.ApiClient(configuration), NAMESPACE_FILE.read_text().strip()
    except config.ConfigException as error:
        raise InvalidInputError(f"a {KUBERNETES_PREFIX} address needs a cluster: {error}") from None
