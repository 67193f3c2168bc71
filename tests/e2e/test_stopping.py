"""Every way of stopping a node gives its pods their hooks and their grace periods."""

import signal
import subprocess

from tests.e2e.machine import until
from tests.e2e.namespace import SLEEP, container, mount, shell
from tests.e2e.network.cluster import WebNamespace

DEAF = "sleep 1000"  # As a container's first process, it ignores SIGTERM.


class Notes:
    """A folder in which containers write what happens to them."""

    def __init__(self, folder):
        self.folder = folder
        self.volumes = [{"name": "notes", "hostPath": {"path": str(folder), "type": "DirectoryOrCreate"}}]

    def writer(self, pod, name="main", *, hook="true", slowly=0, **fields):
        def note(what):
            return f"echo {name} {what} >> /notes/{pod}"

        script = f"trap 'sleep {slowly}; {note('stopped')}; exit 0' TERM; touch /notes/{pod}; sleep 1000 & wait"
        lifecycle = {"preStop": shell(f"{hook} && {note('hooked')}")}
        ready = shell(f"test -e /notes/{pod}") | {"periodSeconds": 1}
        return container(
            script, name, volumeMounts=[mount("notes")], lifecycle=lifecycle, readinessProbe=ready, **fields
        )

    def take(self, pod):
        lines = (self.folder / pod).read_text().splitlines()
        (self.folder / pod).unlink()
        return lines


def test_down_and_reset_are_graceful_whether_or_not_wherry_runs(machine, tmp_path):
    notes, untouched = Notes(tmp_path / "notes"), machine.traces()
    whole = [f"{name} {what}" for name in ("main", "second", "first") for what in ("hooked", "stopped")]

    def start_again():
        machine.up()
        until(lambda: (notes.folder / "db").exists() and (notes.folder / "peer").exists())
        until(lambda: "hello" in machine.attempt("kubectl", "-n", "work", "exec", "db", "--", "echo", "hello").stdout)

    machine.up()
    machine.load_busybox()
    with machine.api() as api:
        ns = WebNamespace(machine, api, "work")
        sidecars = [notes.writer("db", name, restartPolicy="Always") for name in ("first", "second")]
        # Each of these two hooks ends only if the other has begun.
        meet = "touch /notes/{}-came; until rm /notes/{}-came; do sleep 0.1; done"
        main = notes.writer("db", hook=meet.format("db", "peer"), slowly=2.5)
        ns.start(main, name="db", initContainers=sidecars, volumes=notes.volumes)
        ns.start(notes.writer("peer", hook=meet.format("peer", "db")), name="peer", volumes=notes.volumes)
        asking = "sleep 0.5 && wget -qO- web:8080 && nc kubernetes.default 443 </dev/null"
        ns.start(notes.writer("client", hook=asking), name="client", volumes=notes.volumes, restartPolicy="Never")
        ns.serve("web", "alpha", priorityClassName="system-cluster-critical")
        ns.service("web", "web")
        ns.start(container(DEAF), name="deaf", terminationGracePeriodSeconds=1)
        for name in ns.names():
            ns.ready(name)
        until(lambda: ns.fetch("client", "web:8080") == {"web"})

    machine.run("wherry", "restart")
    assert notes.take("peer") == []

    said = machine.run("wherry", "down")
    assert "Waiting up to 30 s for work/client, work/db, work/deaf, work/peer to stop." in said
    assert "Stopped work/db." in said
    assert "failed" not in said
    assert "Killed work/deaf, which outlasted its grace period of 1 s." in said
    assert notes.take("db") == whole
    assert notes.take("client") == notes.take("peer") == whole[:2]
    status = machine.attempt("wherry", "status").stdout
    assert "stopped (start it" in status
    assert "Firewall" not in status

    start_again()
    machine.kubectl("-n", "work", "wait", "pod/client", "--for=jsonpath={.status.phase}=Failed")  # Not Succeeded.
    machine.stop_wherry("TERM")
    status = machine.attempt("wherry", "status").stdout
    assert "stopped, with containers still running" in status
    assert "Firewall: nothing guards it" in " ".join(status.split())
    assert "Stopped work/db." in machine.run("wherry", "reset", "--yes")
    assert notes.take("db") == whole
    until(lambda: machine.traces() == untouched)


def test_an_interrupted_down_is_undone_and_now_waits_for_nothing_but_forgets_no_result(machine, tmp_path):
    notes = Notes(tmp_path / "notes")
    machine.up()
    machine.load_busybox()
    with machine.api() as api:
        ns = WebNamespace(machine, api, "work")
        hook = "until test -e /notes/go; do sleep 0.1; done"
        ns.start(notes.writer("pod", hook=hook), volumes=notes.volumes, terminationGracePeriodSeconds=600)
        ns.ready()
        with machine.background("wherry", "down", stdout=subprocess.PIPE) as down:
            assert "Waiting up to 600 s" in down.stdout.readline()
        assert down.returncode == -signal.SIGKILL
        (notes.folder / "go").touch()
        until(lambda: ns.main()["restartCount"] == 1 and ns.main()["ready"])
        work = container("until test -e /notes/finish; do sleep 0.1; done", volumeMounts=[mount("notes")])
        ns.start(work, name="job", volumes=notes.volumes, restartPolicy="Never")
        ns.ready("job")
    assert (notes.folder / "pod").read_text() == "main hooked\nmain stopped\n"

    machine.stop_wherry("TERM")
    (notes.folder / "finish").touch()
    tasks = ("ctr", "--address", machine.layout.shortcut / "containerd.sock", "--namespace", "k8s.io", "tasks", "list")
    until(lambda: len(machine.run(*tasks, "--quiet").split()) == 3)  # Two sandboxes, and one container.
    machine.run("wherry", "down", "--now")
    assert (notes.folder / "pod").read_text() == "main hooked\nmain stopped\n"

    machine.up()
    with machine.api() as ns.api:
        assert ns.finished("job")["status"]["phase"] == "Succeeded"
        ns.delete("job")
    machine.run("wherry", "down", "--now")


def test_a_node_that_is_removed_or_renamed_stops_its_pods_gracefully(machine, tmp_path):
    notes = Notes(tmp_path / "notes")
    machine.up(**{"node-name": "node-1"})
    machine.load_busybox()
    machine.stop_wherry("TERM")
    machine.up(nodes=2)
    with machine.api() as api:
        ns = WebNamespace(machine, api, "work")
        for node in ("node-1", "node-2"):  # The second has the image, though it came later.
            ns.start(notes.writer(node), name=node, nodeName=node, volumes=notes.volumes)
        asking = {"preStop": {"httpGet": {"port": 80, "path": "/cgi-bin/bye"}}}
        serving = (
            "mkdir cgi-bin; printf '#!/bin/sh\\necho asked > /notes/web; echo' > cgi-bin/bye; chmod +x cgi-bin/bye"
        )
        web = container(f"{serving}; httpd; {SLEEP}", lifecycle=asking, volumeMounts=[mount("notes")])
        web["readinessProbe"] = {"tcpSocket": {"port": 80}, "periodSeconds": 1}
        ns.start(web, name="web", nodeName="node-2", volumes=notes.volumes)
        ns.policy("closed", podSelector={})
        for name in ns.names():
            ns.ready(name)

    machine.stop_wherry("TERM")
    said = machine.run("wherry", "up", "--detach", "--nodes", "1")
    assert "Stopped work/node-2." in said
    restarted = "--output=jsonpath={..containerStatuses[0]['restartCount','ready']}"
    until(lambda: machine.kubectl("-n", "work", "get", "pod/node-1", restarted) == "1 true")
    assert notes.take("node-1") == notes.take("node-2") == ["main hooked", "main stopped"]
    assert notes.take("web") == ["asked"]

    machine.stop_wherry("TERM")
    machine.run("wherry", "up", "--detach", "--node-name", "other")
    until(lambda: (notes.folder / "node-1").read_text() == "main hooked\nmain stopped\n")
    assert machine.kubectl("get", "nodes", "--output=name") == "node/other\n"
    machine.run("wherry", "down")
    assert "Traceback" not in (machine.data / "wherry.log").read_text()
