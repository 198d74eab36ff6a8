"""Runs Helm on the chart."""

import json
import subprocess
from pathlib import Path

import yaml

from tests.support.servers import find_executable

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/stapes"
COMPONENT_LABEL = "app.kubernetes.io/component"
ROLES = {"gateway", "recognizer", "diarizer", "formatter", "corrector", "notes", "worker"}
REQUIRED_VALUES = {
    "image": {"repository": "registry.invalid/stapes"},
    "database": {"existingSecret": "database"},
    "audio": {"url": "s3://stapes/audio"},
}


class HelmError(Exception):
    pass


def run_helm(*arguments, values=None, kubeconfig="/dev/null"):
    """Runs Helm in an empty environment and returns its stdout; raises `HelmError` on failure."""
    command = [find_executable("helm"), *map(str, arguments), "--kubeconfig", kubeconfig]
    result = subprocess.run(
        command if values is None else [*command, "--values", "-"],
        input=json.dumps(values),
        env={"HOME": "/nonexistent"},
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise HelmError(result.stderr)
    return result.stdout


def build_example_flags(*example_names):
    return [f"--values={CHART}/examples/{name}.yaml" for name in example_names]


def render_chart(*example_names, release_name="stapes", **values):
    """Returns the manifests by Kubernetes kind, then by name without the "stapes-" prefix."""
    values = values if example_names else REQUIRED_VALUES | values
    flags = "--namespace=site", *build_example_flags(*example_names)
    output = run_helm("template", release_name, CHART, *flags, values=values)
    objects = {}
    for manifest in filter(None, yaml.safe_load_all(output)):
        short_name = manifest["metadata"]["name"].removeprefix("stapes-")
        objects.setdefault(manifest["kind"], {})[short_name] = manifest
    return objects


def get_pod_spec(workload):
    return workload["spec"]["template"]["spec"]


def get_environment(workload):
    variables = get_pod_spec(workload)["containers"][0]["env"]
    return {entry["name"]: entry.get("value") or entry["valueFrom"] for entry in variables}
