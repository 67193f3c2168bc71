"""The flags that set a cluster's settings, which several commands share."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wherry.cli.parsing import Options, Parser


def _absolute(file: str) -> str:
    return file and str(Path(file).absolute())


def _feature_gates(text: str) -> dict[str, bool]:
    from wherry.config.reading import feature_gates

    try:
        return feature_gates(filter(None, text.split(",")))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


LEVEL = ("kubernetes-version", "feature-gates")
_FLAGS: dict[str, dict[str, Any]] = {
    "kubernetes-version": {"metavar": "1.N", "help": "one that `wherry version` lists. A cluster's can only be raised"},
    "feature-gates": {
        "type": _feature_gates,
        "metavar": "NAME=BOOL,…",
        "help": "upstream's feature gates to switch, such as EnvFiles=false; '' forgets them all",
    },
    "runtime": {"choices": ("auto", "containerd", "simulated"), "help": "auto takes containerd where it can run"},
    "runtime-endpoint": {"metavar": "SOCKET", "help": "use this CRI runtime in place of wherry's own containerd"},
    "nodes": {"type": int, "metavar": "N", "help": "how many nodes to run (default: 1); 0 for the control plane alone"},
    "port": {"type": int, "metavar": "P", "help": "of the API (default: 6443); 0 picks a free one"},
    "listen": {"metavar": "ADDR", "help": "the address to serve the API on (default: 127.0.0.1)"},
    "advertise-address": {"metavar": "ADDR", "help": "the address at which other machines reach the API"},
    "tls-san": {"action": "append", "metavar": "NAME", "help": "one more name or address for the API's certificate"},
    "node-name": {"metavar": "NAME", "help": "of the first node (default: the host's name, or node-1 if simulated)"},
    "disable": {
        "action": "extend",
        "type": lambda names: list(filter(None, names.split(","))),
        "metavar": "NAME,…",
        "help": "parts to turn off: gateway, ingress, load-balancer, local-path, metrics-server, monitoring "
        "(the add-ons), "
        "dns, network-policy, pod-network, service-proxy",
    },
    "bare": {"action": argparse.BooleanOptionalAction, "help": "turn off all add-ons"},
    "plugin": {
        "action": "extend",
        "type": lambda file: [str(Path(file).absolute())] if file else [],
        "metavar": "FILE",
        "help": "a Python file whose setup(cluster) adds functions to the cluster; '' forgets them all",
    },
    "manifests": {"type": _absolute, "metavar": "FOLDER", "help": "keep the files in this folder applied; '' stops"},
    "prune-manifests": {"action": argparse.BooleanOptionalAction, "help": "delete an object that has left that folder"},
    "node-ip": {"metavar": "ADDR", "help": "of the first node (default: the machine's own)"},
    "store": {"metavar": "etcd://HOST:PORT,…", "help": "keep the objects in this etcd, which other servers can share"},
    "store-ca-file": {"type": _absolute, "metavar": "FILE", "help": "reach etcd over TLS, and trust this authority"},
    "store-cert-file": {"type": _absolute, "metavar": "FILE", "help": "the certificate to show to etcd"},
    "store-key-file": {"type": _absolute, "metavar": "FILE", "help": "the key of that certificate"},
}


def add_settings(parser: Parser, names: Iterable[str] = _FLAGS) -> None:
    for name in names:
        parser.add_argument(f"--{name}", dest=name, default=argparse.SUPPRESS, **_FLAGS[name])


def given_settings(options: Options) -> dict[str, Any]:
    """Return the settings that the command line names, by their keys in a config file."""
    return {key: value for key, value in vars(options).items() if key in _FLAGS}
