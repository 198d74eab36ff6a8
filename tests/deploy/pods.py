"""A fake kubelet, which runs this machine's executables instead of container images.

A container runs in bubblewrap, with its user id, a read-only root and its volume mounts. Its
command and environment come from the pod spec, except for addresses: every pod gets a distinct
loopback address, which replaces 0.0.0.0 and its Service's endpoints.
"""

import math
import os
import re
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
from huggingface_hub.constants import HF_HOME
from kubernetes.utils import parse_quantity

from stapes.runtime.settings import Settings
from tests.deploy.chart import COMPONENT_LABEL, ROOT
from tests.support.polling import wait_until
from tests.support.servers import find_executable

START_TIMEOUT_SECONDS = 600


class Pod:
    def __init__(self, release, manifest):
        self.release, self.spec, self.labels = (
            release,
            manifest["spec"],
            manifest["metadata"]["labels"],
        )
        self.component = self.labels[COMPONENT_LABEL]
        self.host = release.get_host(self.component)
        self.container = self.spec["containers"][0]
        self.ports = {
            port["name"]: port["containerPort"] for port in self.container.get("ports", ())
        }
        self.directory = release.directory / f"{self.component}-{uuid.uuid4().hex[:6]}"
        self.directory.mkdir()
        self.volumes = {
            volume["name"]: self._prepare_volume(volume) for volume in self.spec["volumes"]
        }
        self.path_directories = [Path(sys.executable).parent]  # the image's PATH
        self.process = None

    def _prepare_volume(self, volume):
        if claim := volume.get("persistentVolumeClaim"):
            return self.release.claims[claim["claimName"]]
        directory = self.directory / volume["name"]
        directory.mkdir()
        if secret := volume.get("secret"):
            data = self.release.namespace.read_secret(secret["secretName"])
            for item in secret.get("items") or [{"key": key, "path": key} for key in data]:
                (directory / item["path"]).write_text(data[item["key"]])
        return directory

    def _resolve_variable(self, container, variable):
        source = variable.get("valueFrom", {})
        if secret := source.get("secretKeyRef"):
            return self.release.namespace.read_secret(secret["name"])[secret["key"]]
        if field := source.get("resourceFieldRef"):
            constraint, resource = field["resource"].split(".")
            return str(math.ceil(parse_quantity(container["resources"][constraint][resource])))
        if address := re.fullmatch(r"kubernetes:///(.+):(\d+)", variable["value"]):
            return f"{self.release.get_service_addresses()[address[1]]}:{address[2]}"
        return variable["value"]

    def _build_sandbox_command(self, container):
        context = self.spec["securityContext"]
        options = ["--unshare-user", "--uid", context["runAsUser"], "--gid", context["runAsGroup"]]
        for entry in Path("/").iterdir():
            if entry.name not in ("dev", "proc", "tmp"):
                options += ["--ro-bind-try", entry, entry]
        options += ["--dev", "/dev", "--bind", "/proc", "/proc"]
        for mount in container["volumeMounts"]:
            if "serviceaccount" not in mount["mountPath"]:
                bind = "--ro-bind" if mount.get("readOnly") else "--bind"
                options += [bind, self.volumes[mount["name"]], mount["mountPath"]]
        hosts_file = self.directory / "hosts"
        addresses = {
            "localhost": "127.0.0.1",
            os.uname().nodename: self.host,
        } | self.release.get_service_addresses()
        hosts_file.write_text("".join(f"{address} {name}\n" for name, address in addresses.items()))
        options += ["--ro-bind", hosts_file, "/etc/hosts"]
        for directory in ROOT, sys.base_prefix, Settings().cache_dir, HF_HOME:  # may be under /tmp
            options += ["--ro-bind-try", directory, directory]
        options += ["--ro-bind", ROOT, "/app", "--chdir", "/app"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        return [find_executable("bwrap"), *map(str, options), "--remount-ro", "/"]

    def _spawn_container(self, container, command, log_file):
        environment = {
            entry["name"]: self._resolve_variable(container, entry) for entry in container["env"]
        }
        environment["PATH"] = os.pathsep.join([*map(str, self.path_directories), os.defpath])
        command = [part.replace("=0.0.0.0", f"={self.host}") for part in command]
        with log_file.open("a") as output:
            return subprocess.Popen(
                [*self._build_sandbox_command(container), *command],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def run_container(self, container, *command):
        """Runs `command` in `container`; returns (exit status, combined stdout and stderr).

        `command` defaults to the command in the container spec.
        """
        log_file = self.directory / f"{uuid.uuid4().hex}.log"
        process = self._spawn_container(container, command or container["command"], log_file)
        try:
            return process.wait(START_TIMEOUT_SECONDS), log_file.read_text()
        finally:
            _kill_process_tree(process)

    def start(self):
        for container in self.spec.get("initContainers", ()):
            status, output = self.run_container(container)
            assert status == 0, output
        self.process = self._spawn_container(
            self.container, self.container["command"], self.directory / "log"
        )
        return self

    def read_log(self):
        return (self.directory / "log").read_text()

    def passes_probe(self, probe_type):
        action = self.container[f"{probe_type}Probe"]["httpGet"]
        port = self.ports.get(action["port"], action["port"])
        url = f"{action['scheme'].lower()}://{self.host}:{port}{action['path']}"
        with suppress(httpx.TransportError):  # like a kubelet, skips TLS verification
            return httpx.get(url, verify=False, trust_env=False, timeout=30).is_success
        return False

    def wait_until_ready(self):
        def is_ready():
            assert self.process.poll() is None, self.read_log()
            return self.passes_probe("startup") and self.passes_probe("readiness")

        wait_until(is_ready, START_TIMEOUT_SECONDS, interval_seconds=0.5)

    def terminate(self):
        """Sends SIGTERM to the container, waits for it to exit, and returns its exit status.

        Raises `subprocess.TimeoutExpired` after the pod's `terminationGracePeriodSeconds`.
        """
        (main_process,) = psutil.Process(self.process.pid).children()
        main_process.terminate()
        return self.process.wait(self.spec["terminationGracePeriodSeconds"])

    def kill(self):
        if self.process:
            _kill_process_tree(self.process)


def start_pods(pods):
    for pod in pods:
        pod.start()
    for pod in pods:
        pod.wait_until_ready()
        assert pod.passes_probe("liveness")


def _kill_process_tree(process):
    if process.poll() is None:
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
