"""Asks the reference for its types, and writes the table and the structs."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tools.reference import binaries, control_plane
from tools.schema import initial
from tools.schema.gotypes import Program
from tools.schema.python import BANNER, Module
from tools.schema.table import Collector, Definition

SOURCE = Path(__file__).parents[2] / "src" / "wherry"
PLAIN_GROUPS = ("apps", "batch", "policy")
K8S_IO_GROUPS = (
    "admission", "admissionregistration", "authentication", "authorization", "certificates", "coordination",
    "discovery", "events", "networking", "node", "resource", "scheduling", "storage",
)  # fmt: skip
# Go package: our module, and the API version of its kinds.
PACKAGES = {
    "k8s.io/apimachinery/pkg/apis/meta/v1": ("meta", "meta.k8s.io/v1"),
    "k8s.io/api/core/v1": ("core", "v1"),
    "k8s.io/api/autoscaling/v1": ("autoscaling_v1", "autoscaling/v1"),
    "k8s.io/api/autoscaling/v2": ("autoscaling", "autoscaling/v2"),
    "k8s.io/api/apidiscovery/v2": ("apidiscovery", "apidiscovery.k8s.io/v2"),
    "k8s.io/api/flowcontrol/v1": ("flowcontrol", "flowcontrol.apiserver.k8s.io/v1"),
    "k8s.io/api/rbac/v1": ("rbac", "rbac.authorization.k8s.io/v1"),
    "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1": ("apiextensions", "apiextensions.k8s.io/v1"),
    "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1": ("apiregistration", "apiregistration.k8s.io/v1"),
    **{f"k8s.io/api/{group}/v1": (group, f"{group}/v1") for group in PLAIN_GROUPS},
    **{f"k8s.io/api/{group}/v1": (group, f"{group}.k8s.io/v1") for group in K8S_IO_GROUPS},
}


def write(folder: Path, table: Mapping[str, Definition], addresses: Mapping[str, Mapping[str, Any]]) -> None:
    def entry(name: str) -> str:
        facts = json.dumps({key: value for key, value in table[name].items() if key != "fields"})[1:-1]
        fields = ",".join(f'\n  "{key}": {json.dumps(field)}' for key, field in table[name]["fields"].items())
        return f'"{name}": {{{facts}{", " * bool(facts)}"fields": {{{fields}}}}}'

    definitions = ",\n".join(map(entry, table))
    (folder / "schema.json").write_text(f'{{"note": "{BANNER[2:]}", "definitions": {{\n{definitions}\n}}}}\n')
    files = []
    for module in {name.partition(".")[0] for name in table}:
        files.append(folder / f"{module}.py")
        files[-1].write_text(Module(module, table).source(addresses))
    subprocess.run(
        [sys.executable, "-m", "ruff", "check", "-q", "--fix-only", "--select", "I,F401", *files], check=True
    )
    subprocess.run([sys.executable, "-m", "ruff", "format", "-q", *files], check=True)


def generate(programs: Path, get: Callable[[str], Any]) -> None:
    paths = [path for path in get("/openapi/v3")["paths"] if re.search(r"/v\d$", path)]
    openapi = {
        name: facts for path in paths for name, facts in get(f"/openapi/v3/{path}")["components"]["schemas"].items()
    }
    served = {
        (listing["groupVersion"], resource["kind"]): resource
        for listing in (get(f"/{path}") for path in paths)
        for resource in listing["resources"]
        if "/" not in resource["name"]
    }
    modules = {package: module for package, (module, _) in PACKAGES.items()}
    table = Collector(modules, openapi).table(Program(programs / "kube-apiserver").structs())
    addresses = {}
    for name, definition in table.items():
        module, _, kind = name.partition(".")
        fields = definition["fields"]
        if "kind" in fields and fields.get("metadata", {}).get("type") == "meta.ObjectMeta" and module != "meta":
            version = dict(PACKAGES.values())[module]
            addresses[name] = {"API_VERSION": version}
            if resource := served.get((version, kind)):
                addresses[name] |= {"PLURAL": resource["name"], "NAMESPACED": resource["namespaced"]}
    write(SOURCE / "api" / "types", table, addresses)

    cri = Collector({"k8s.io/cri-api/pkg/apis/runtime/v1": "messages"}, {})
    write(SOURCE / "kubelet" / "cri", cri.table(Program(programs / "kubelet").structs()), {})


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, control_plane(Path(folder), api_only=True) as kubeconfig:
        kubectl = [binaries() / "kubectl", "--kubeconfig", kubeconfig, "get", "--raw"]

        def get(path: str) -> Any:
            return json.loads(subprocess.check_output([*kubectl, path]))

        generate(binaries(), get)
        initial.write(SOURCE / "server" / "resources" / "initial.json", get)


main()
