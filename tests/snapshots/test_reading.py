"""Reading a source: as kubectl would, with nothing but reads, and within bounds."""

import base64
import gzip
import json
import socket
import sys

import pytest
import yaml

from tests.builders import config_map, definition, deployment, names, resource, widget
from wherry import Cluster, Snapshot
from wherry.whatif import asking, change

PLANTED = "correct-horse-battery"
ENCODED = base64.b64encode(PLANTED.encode()).decode()


def edited(source, path, cluster=None, user=None):
    config = yaml.safe_load(source.read_text())
    config["clusters"][0]["cluster"].update(cluster or {})
    config["users"][0]["user"] = config["users"][0]["user"] if user is None else user
    path.write_text(yaml.safe_dump(config))
    return path


def test_it_only_lists_and_no_value_of_a_secret_reaches_the_file_or_the_copy(cluster, tmp_path):
    notes = {"annotations": {"tool.example.com/applied": base64.b64encode(gzip.compress(PLANTED.encode())).decode()}}
    docker = {".dockerconfigjson": json.dumps({"auths": {"example.com": {"auth": PLANTED}}})}
    cluster.apply(resource("v1", "Secret", "db", notes, data={"password": ENCODED}))
    cluster.apply(resource("v1", "Secret", "pull", type="kubernetes.io/dockerconfigjson", stringData=docker))
    cluster.apply(config_map("release", {"release": PLANTED}, labels={"owner": "helm"}))
    before = len(cluster.requests())

    Snapshot.from_kubeconfig(cluster.kubeconfig).save(path := tmp_path / "snapshot")

    assert {request.verb for request in cluster.requests()[before:]} <= {"get", "list"}
    text = gzip.decompress(path.read_bytes()).decode()
    assert [secret for secret in (PLANTED, ENCODED, *notes["annotations"].values()) if secret in text] == []
    with Cluster(snapshot=path) as copy:
        assert copy.get("secret", "db")["data"] == {"password": ""}
        copy.patch("secret", "pull", {"metadata": {"labels": {"still": "valid"}}})


def test_a_credential_plugin_is_run_beside_its_kubeconfig_and_again_once_its_token_fails(cluster, tmp_path):
    token = yaml.safe_load(cluster.kubeconfig_for("ada", groups=["system:masters"]).read_text())["users"][0]["user"]
    (plugin := tmp_path / "log in").write_text(f"""#!{sys.executable}
import json, os, pathlib
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
assert asked["spec"]["cluster"]["server"].startswith("https")
mark = pathlib.Path(os.environ["MARK"])
print(json.dumps(asked | {{"status": {{"token": {token["token"]!r} if mark.exists() else "expired"}}}}))
mark.touch()
""")
    plugin.chmod(0o755)
    settings = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./log in", "provideClusterInfo": True}
    settings["env"] = [{"name": "MARK", "value": str(tmp_path / "mark")}]
    assert (
        Snapshot.from_kubeconfig(edited(cluster.kubeconfig, tmp_path / "config", user={"exec": settings})).unread == {}
    )

    settings = settings | {"command": "no-such-plugin", "installHint": "Install it."}
    with pytest.raises(RuntimeError, match=r"plugin no-such-plugin .* cannot start: .*Install it"):
        Snapshot.from_kubeconfig(edited(cluster.kubeconfig, tmp_path / "config", user={"exec": settings}))


def test_contexts_come_from_all_the_files_of_the_variable(cluster, tmp_path, monkeypatch):
    viewer = {"name": "viewer", "context": {"cluster": "wherry", "user": "viewer", "namespace": "shop"}}
    user = yaml.safe_load(cluster.kubeconfig.read_text())["users"][0]["user"] | {"as": "nobody"}
    (tmp_path / "more").write_text(yaml.safe_dump({"contexts": [viewer], "users": [{"name": "viewer", "user": user}]}))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'absent'}:{tmp_path / 'more'}:{cluster.kubeconfig}")

    assert Snapshot.from_kubeconfig(context="viewer").unread["pods"] == "you may not list it"
    with pytest.raises(RuntimeError, match=r"no context named 'prod'\. Choose from: viewer, wherry"):
        Snapshot.from_kubeconfig(context="prod")


def test_a_proxy_is_used_and_a_listing_whose_page_expires_begins_again(cluster, front, tmp_path, monkeypatch):
    monkeypatch.setattr("wherry.snapshots.reading._PAGE", 100)
    cluster.apply([config_map(f"map-{number}") for number in range(120)])
    refusals = [410, 429, 503]
    front.answer = lambda path: refusals.pop() if "configmaps" in path and "continue" in path and refusals else None
    through_proxy = {"server": "http://cluster.test", "proxy-url": f"http://127.0.0.1:{front.server_port}"}

    snapshot = Snapshot.from_kubeconfig(edited(front.kubeconfig, tmp_path / "config", through_proxy))

    assert not refusals
    assert all(path.startswith("http://cluster.test/") for path in front.requests)
    with Cluster(snapshot=snapshot) as copy:
        assert names(copy.list("configmaps")) == names(cluster.list("configmaps"))


@pytest.mark.parametrize(
    ("code", "words", "attempts"),
    [
        (429, "throttles the requests for /api/v1/pods: planted .tried 6 times", 6),
        (500, "answers 500 for pods: planted", 3),
        (410, "pages of pods expired 3 times", 3),
        (401, "does not accept the kubeconfig's credentials", 2),
    ],
)
def test_a_source_that_keeps_refusing_is_named(front, code, words, attempts):
    front.answer = lambda path: code if path.startswith("/api/v1/pods") else None
    with pytest.raises(RuntimeError, match=words):
        Snapshot.from_kubeconfig(front.kubeconfig)
    assert sum(path.startswith("/api/v1/pods") for path in front.requests) == attempts


@pytest.mark.parametrize("setting", ["server", "proxy-url"])
def test_a_source_or_a_socks_proxy_that_is_not_there_is_named(front, tmp_path, setting):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"{'http' if setting == 'server' else 'socks5'}://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(RuntimeError, match=r"cannot reach http://127.0.0.1:.*tried 6 times"):
            Snapshot.from_kubeconfig(edited(front.kubeconfig, tmp_path / "config", {setting: url}))
    assert front.requests == []


def test_what_a_kind_that_cannot_be_read_owns_is_not_collected(cluster, front):
    cluster.apply(definition())
    (parent,) = cluster.apply(widget("parent"))
    owner = {"apiVersion": "example.com/v1", "kind": "Widget", "name": "parent", "uid": parent["metadata"]["uid"]}
    manifest = deployment("web")
    manifest["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    cluster.apply(manifest)
    front.answer = lambda path: 403 if "widgets" in path else None

    with Cluster(snapshot=Snapshot.from_kubeconfig(front.kubeconfig), virtual_time=True) as copy:
        copy.advance(minutes=10)
        assert names(copy.list("pods")) == names(cluster.list("pods"))
        assert copy.what_if(apply=widget("parent")).verdict == "unknown"


def test_a_newer_source_is_copied_at_the_newest_version_and_its_new_fields_bear_on_their_objects(cluster, front):
    def newer(path, reply):
        if path.startswith("/apis/apps/v1/deployments"):
            reply["items"][0]["spec"]["template"]["spec"]["gang"] = "all"
        return reply | {"minor": "99+", "emulationMinor": ""} if path == "/version" else reply

    cluster.apply([deployment("new"), deployment("old")])
    front.rewrite = newer
    snapshot = Snapshot.from_kubeconfig(front.kubeconfig)

    def answer(**what):
        return asking.answer(asking.Question.of(snapshot._contents, change.change_of(**what)))

    assert answer(scale={"deployment/old": 2}).verdict == "safe"
    gap = answer(scale={"deployment/new": 2}).not_modelled[0]
    assert (gap.bears_on_change, "spec.template.spec.gang of Deployment default/new" in gap.summary) == (True, True)
    assert answer(apply=deployment("old", pod={"gang": "all"})).verdict == "unknown"
