"""A cluster that the last release left running is taken over, and raised to the newest Kubernetes."""

from tests.builders import claim
from tests.durability.contents import everything
from tests.e2e.machine import until
from tests.e2e.namespace import container, mount
from tests.e2e.network.cluster import SERVE, WebNamespace, expose
from wherry.api.level import NEWEST

# These follow the version, or the clock.
OF_THE_SYSTEM = ("nodes", "events", "leases", "apiservices", "clusterroles", "roles")


def start_workloads(ns):
    main = container(SERVE, readinessProbe={"httpGet": {"port": 80}}, resources={"limits": {"memory": "64Mi"}})
    claims = {"serviceName": "web", "volumeClaimTemplates": [claim("data")]}
    for plural, more, mounts in (
        ("deployments", {}, []),
        ("daemonsets", {}, []),
        ("statefulsets", claims, [mount("data")]),
    ):
        labels = {"app": "web", "of": plural}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [main | {"volumeMounts": mounts}]}}
        spec = {"selector": {"matchLabels": labels}, "template": template, **more}
        ns.api("POST", f"/apis/apps/v1/namespaces/{ns.name}/{plural}", {"metadata": {"name": plural}, "spec": spec})
    ns.service("web", "web", [{"port": 8080, "targetPort": 80}])
    until(lambda: len(ns.names()) == 3)
    assert_they_serve(ns, ns.names())


def assert_they_serve(ns, pods):
    for name in pods:
        ns.ready(name)
    until(lambda: ns.machine.attempt("kubectl", "-n", ns.name, "exec", pods[0], "--", "true").returncode == 0)
    until(lambda: ns.fetch(pods[0], f"web.{ns.name}.svc.cluster.local:8080", 20) == set(pods))


def changes(old, new, at=""):
    """Yield each value that is gone or different. A new field is no change."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - {"resourceVersion", "managedFields"}:
            yield from changes(old[key], new.get(key), f"{at}/{key}")
    elif at.endswith("'wherry:event-recorder')/subjects"):  # It gains the controllers that a release brings.
        yield from changes(old, new[: len(old)], f"{at}/old")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from changes(*pair, f"{at}/{index}")
    elif old != new:
        yield at, old, new


def check_that_a_start_installs_haproxy(machine, through_ingress):
    """As after a reboot. The stand-in for apt uncovers the machine's HAProxy."""
    machine.run("wherry", "down", "--now")
    scripts = {"policy-rc.d": "", "apt-get": '#!/bin/sh\ncase "$*" in *install*haproxy) umount /usr/sbin/haproxy; esac'}
    with machine.programs(machine.folder / "programs", scripts):
        machine.run("mount", "--bind", "/dev/null", "/usr/sbin/haproxy")
        machine.run("sh", "-c", "PATH=/usr/sbin:$PATH wherry up --detach")
        until(lambda: machine.attempt(*through_ingress).returncode == 0)


def test_its_containers_run_on_and_no_object_changes(machine, last_release):
    untouched, own = machine.traces(), machine.environment
    machine.environment = own | {"PYTHONPATH": str(last_release), "PYTHONDONTWRITEBYTECODE": ""}
    machine.up()
    machine.load_busybox()
    with machine.api() as api:
        assert not api("GET", "/version")["gitVersion"].startswith(f"v{NEWEST.version}")
        ns = WebNamespace(machine, api, "shop")
        start_workloads(ns)
        pods, through_ingress = ns.names(), expose(ns)
        # The last release turned forwarding on and kept no note of that, so it stays on.
        untouched["forwarding"] = machine.traces()["forwarding"]
        before = {key: obj for key, obj in everything(api).items() if key[0].partition(".")[0] not in OF_THE_SYSTEM}

        machine.environment = own
        hide = 'mount --bind /dev/null $(command -v haproxy); exec "$@"'
        refused = machine.attempt("unshare", "--mount", "sh", "-c", hide, "sh", "wherry", "restart")
        assert "HAProxy, without which no Ingress or Gateway is served, is not installed" in refused.stderr
        for flags, version in (((), "1.34"), (("--kubernetes-version", NEWEST.version), NEWEST.version)):
            machine.run("wherry", "restart", *flags)
            kubelet = f"v{version}."
            until(lambda: kubelet in api("GET", "/api/v1/nodes/alpha")["status"]["nodeInfo"]["kubeletVersion"])  # noqa: B023
            assert api("GET", "/version")["gitVersion"].startswith(kubelet)
            assert_they_serve(ns, pods)
            assert machine.run(*through_ingress).strip() in pods
            assert list(changes(before, everything(api))) == []

        assert ns.output(container("hostname"), hostnameOverride="new") == ["new"]
    check_that_a_start_installs_haproxy(machine, through_ingress)
    machine.run("wherry", "down", "--now")
    until(lambda: machine.traces() == untouched)
