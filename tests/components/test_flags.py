"""How a component takes its namesake's flags and config file."""

import json
import re
import subprocess
from datetime import timedelta
from importlib import import_module

import pytest

from wherry.components import COMPONENTS, apiserver, controller_manager, kubelet, proxy, scheduler
from wherry.components.apiserver import options
from wherry.components.flags import Flags
from wherry.components.kubelet.options import settings_of
from wherry.config.errors import SetupError
from wherry.controllers.nodelifecycle.zones import ZoneHealth

SHIPPED = [each for each in COMPONENTS if "cloud" not in each.upstream]  # Each cloud builds its own.


def with_config(tmp_path, module, line="", **fields):
    (tmp_path / "config").write_text(json.dumps({"kind": module.FLAGS.kind, **fields}))
    return Flags(["--config", str(tmp_path / "config"), *line.split()], module.FLAGS)


@pytest.mark.parametrize("component", SHIPPED, ids=lambda each: each.command)
def test_every_flag_of_upstreams_is_known_and_takes_a_value_if_upstreams_does(binaries, component):
    text = subprocess.check_output([binaries / component.upstream, "--help"], text=True)
    found = dict(re.findall(r"(?m)^ {2,6}(?:-\w, )?--([a-z][\w-]*)( \S+)?  ", text))
    support = import_module(component.module).FLAGS

    assert len(found) > 30
    assert found.keys() - support.levels().keys() == set()
    assert {name for name, value in found.items() if not value} <= support.switches()
    assert support.switches() & {name for name, value in found.items() if value} <= {"version", "seccomp-default"}


def test_flags_are_spelled_as_for_go():
    line = "--secure_port 7 --leader-elect=F --controllers a,b --controllers=c -v4 --profiling --kubeconfig=x=y"
    flags = Flags(line.split(), controller_manager.FLAGS)

    assert (flags.number("secure-port"), flags.is_on("leader-elect", default=True), flags.number("v")) == (7, False, 4)
    assert (flags.items("controllers"), flags.text("kubeconfig")) == (["a", "b", "c"], "x=y")
    assert flags.ignored == ["--profiling"]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--etcd-server=x", "--etcd-server is not a flag.*Did you mean etcd-servers"),
        ("--oidc-issuer-url=https://x", "--oidc-issuer-url, which bears on security"),
        ("--anonymous-auth=false", "--anonymous-auth .* can only be true"),
        ("--profiling=maybe", "--profiling must be true or false"),
        ("--profiling false", "'false' is not a flag"),
        ("--secure-port", "--secure-port needs a value"),
        ("--secure-port=high", "--secure-port cannot be used"),
        ("--authorization-mode=Webhook,RBAC --authorization-webhook-config-file=x", "Webhook after"),
        ("--requestheader-client-ca-file=x", "--requestheader-allowed-names is required"),
        ("--service-account-issuer=a --api-audiences=b", "--api-audiences"),
        ("--etcd-servers=https://127.0.0.1:1", "needs --etcd-cafile"),
        ("--etcd-servers=https://127.0.0.1:1,http://127.0.0.1:2", "must all begin"),
    ],
)
def test_the_api_server_refuses_by_name(line, complaint):
    def read():
        flags = Flags(line.split(), apiserver.FLAGS)
        options.settings_of(flags, "127.0.0.1")
        options.store_of(flags)

    with pytest.raises(SetupError, match=complaint):
        read()


def test_a_kubelets_flags_come_before_its_file(tmp_path):
    flags = with_config(
        tmp_path,
        kubelet,
        "--max-pods 9 --port 7 --node-ip 192.0.2.1 --eviction-hard memory.available<1Gi --node-labels a=b "
        "--register-with-taints own=yes:NoExecute --cloud-provider external",
        maxPods=3,
        port=8,
        healthzPort=0,
        clusterDomain="home",
        evictionPressureTransitionPeriod="0s",
        kubeAPIQPS=5,
        authentication={"x509": {"clientCAFile": "ca.crt"}, "anonymous": {"enabled": False}},
    )
    settings = settings_of(flags)

    assert (settings.max_pods, settings.cluster_domain, settings.labels) == (9, "home", {"a": "b"})
    assert (settings.eviction_hard, settings.eviction_pressure_transition_seconds) == ({"memory.available": "1Gi"}, 300)
    assert [taint.effect for taint in settings.taints] == ["NoExecute", "NoSchedule"]
    assert (flags.number("port"), flags.number("healthz-port", 10248)) == (7, 0)
    assert flags.text("client-ca-file") == str(tmp_path / "ca.crt")
    assert flags.ignored == [f"kubeAPIQPS in {tmp_path / 'config'}"]


@pytest.mark.parametrize(
    ("module", "fields", "complaint"),
    [
        (kubelet, {"maxPod": 1}, "maxPod in .* is not a setting.*maxPods"),
        (kubelet, {"authentication": {"x508": {}}}, "authentication.x508 in"),
        (kubelet, {"authentication": "none"}, "must be a map"),
        (kubelet, {"enableDebuggingHandlers": False}, "enableDebuggingHandlers in .* can only be true"),
        (kubelet, {"memorySwap": {"swapBehavior": "LimitedSwap"}}, "swapBehavior"),
        (kubelet, {"kind": "Pod"}, "is not a KubeletConfiguration"),
        (proxy, {"nodePortAddresses": ["10.0.0.0/8"]}, "cannot honour nodePortAddresses"),
        (scheduler, {"extenders": [{"urlPrefix": "x"}]}, "cannot honour extenders"),
    ],
)
def test_a_grave_or_unknown_field_is_refused_by_its_path(tmp_path, module, fields, complaint):
    with pytest.raises(SetupError, match=complaint):
        with_config(tmp_path, module, **fields)


def test_a_scheduler_serves_each_profile_but_none_that_fences_nodes(tmp_path):
    profiles = [{}, {"schedulerName": "second"}]
    assert scheduler.names_served(with_config(tmp_path, scheduler, profiles=profiles)) == {
        "default-scheduler",
        "second",
    }

    fenced = [{"pluginConfig": [{"name": "NodeAffinity", "args": {"addedAffinity": {"a": "b"}}}]}]
    with pytest.raises(SetupError, match="addedAffinity"):
        scheduler.names_served(with_config(tmp_path, scheduler, profiles=fenced))


@pytest.mark.parametrize(
    ("line", "not_ready", "seconds"),
    [
        ("", 1, 10),
        ("--node-eviction-rate=0.5", 1, 2),
        ("--node-eviction-rate=0", 1, None),
        ("", 6, None),
        ("--unhealthy-zone-threshold=0.7", 6, 10),
        ("--large-cluster-size-threshold=9", 6, 100),
        ("--large-cluster-size-threshold=9 --secondary-node-eviction-rate=0.05", 6, 20),
    ],
)
def test_flags_set_how_fast_the_lost_nodes_of_a_zone_of_ten_are_evicted(line, not_ready, seconds):
    rates = controller_manager.eviction_rates(Flags(line.split(), controller_manager.FLAGS))

    assert rates.interval(ZoneHealth(10 - not_ready, not_ready)) == (seconds and timedelta(seconds=seconds))


def test_controllers_are_chosen_by_upstreams_names(binaries):
    def left_out(*words):
        return {each.__name__ for each in controller_manager.left_out(Flags(words, controller_manager.FLAGS))}

    text = subprocess.check_output([binaries / "kube-controller-manager", "--help"], text=True)
    every = re.search(r"All controllers: (.*)", text)[1].replace(" ", "")

    assert left_out(f"--controllers={every},serviceaccount-token") == {"EventTTLController"}
    assert left_out() == {"EventTTLController", "BootstrapSigner", "TokenCleaner"}
    assert left_out("--controllers=*,tokencleaner,-cronjob") == {
        "EventTTLController",
        "BootstrapSigner",
        "CronJobController",
    }
    with pytest.raises(SetupError, match="'cronjobs'"):
        left_out("--controllers=cronjobs")
