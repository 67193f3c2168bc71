import base64
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest

from tests.builders import config_map, definition, deployment, namespace, pod, resource, widget
from wherry import ApiError
from wherry.api.types.core import ConfigMap, Namespace, Secret
from wherry.assembly.environment import environment
from wherry.client import applying, manifests
from wherry.clock import VirtualClock
from wherry.config.settings import Settings
from wherry.explain.history import history as explain_history
from wherry.pki.keyring import Keyring
from wherry.server.config.settings import ServerSettings
from wherry.server.rest import archive
from wherry.store import history
from wherry.store.journals.sqlite.journal import SqliteJournal
from wherry.tasks import Tasks


def test_each_change_is_a_diff_with_its_writer_and_time(cluster):
    cluster.apply(deployment("web"))
    cluster.advance(minutes=1)
    cluster.patch("deployment", "web", {"spec": {"replicas": 3}}, subresource="scale", type="merge")

    changes = cluster.history("deployment", "web")

    (scaling,) = [change for change in changes if change.subresource == "scale"]
    assert "@@ spec\n" in scaling.diff
    assert "\n-   replicas: 1\n+   replicas: 3\n" in scaling.diff
    assert (scaling.action, scaling.time, scaling.manager) == ("updated", "2025-01-01T00:01:00Z", "wherry")
    assert (changes[0].action, changes[0].user) == ("created", scaling.user)
    assert changes[-1].user.endswith(":deployment-controller")
    assert "managedFields" not in str(changes)


def test_a_binding_is_the_schedulers_change(cluster):
    cluster.apply(deployment("web", kind="StatefulSet"))

    binding = cluster.history("pod", "web-0")[1]

    assert (binding.user, binding.subresource) == ("system:kube-scheduler", "binding")
    assert "+   nodeName: node-" in binding.diff


def test_history_outlives_the_object_and_goes_on_with_the_next_of_its_name(cluster):
    cluster.apply([definition(), widget("w", {"size": 1})])
    cluster.delete("widget", "w")
    assert [change.action for change in cluster.history("widget", "w")] == ["created", "deleted"]

    cluster.apply(widget("w", {"size": 2}))
    assert "+   size: 2" in cluster.history("widget", "w")[2].diff

    with pytest.raises(ApiError, match="not found"):
        cluster.history("widget", "never")


def test_what_is_no_longer_retained_is_said_to_be_missing(cluster, monkeypatch):
    monkeypatch.setattr(history, "LONGEST_HISTORY", 2)
    for count in range(5):
        cluster.apply(config_map("c", {"count": f"n{count}"}))

    changes = cluster.history("configmap", "c")

    assert [change.action for change in changes] == ["existed", "updated", "updated"]
    assert "-   count: n2\n+   count: n3" in changes[1].diff
    assert "Earlier changes are not retained" in str(changes)
    assert not changes.to_dict()["complete"]


def test_a_secret_shows_which_keys_changed_and_never_a_value(cluster):
    for password in ("first-pass", "second-pass"):
        values = {"user": "the-user", "password": password}
        copies = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(values), "note": f"is {password}"}
        cluster.apply(resource("v1", "Secret", "db", {"annotations": copies | {"team": "shop"}}, stringData=values))

    changes = cluster.history("secret", "db")

    assert "-   password: (hidden, value 1)\n+   password: (hidden, value 2)\n    user: (hidden" in changes[1].diff
    assert "team: shop" in changes[0].diff
    everything = f"{changes} {changes.to_dict()} {changes[:]!r}"
    for value in ("first-pass", "second-pass", "the-user"):
        assert value not in everything
        assert base64.b64encode(value.encode()).decode() not in everything


def test_control_characters_never_reach_the_terminal(cluster):
    cluster.apply(config_map("c", {"a": "\x1b[2J\x9b1m\u202e\rx"}, annotations={"b": "\x1b]0;title\x07\nline"}))

    assert str(cluster.history("configmap", "c")).replace("\n", "").isprintable()


def test_the_text_has_peoples_changes_first_and_counts_status_writes(cluster):
    cluster.apply(deployment("web", 5))
    cluster.settle()
    cluster.apply(deployment("web", 5, image="app:2"))

    changes = cluster.history("deployment", "web")

    text = str(changes)
    assert [change.action for change in changes.of("person")] == ["created", "updated"]
    assert "+       - image: app:2" in text
    assert "readyReplicas" not in text
    assert f"Not shown: {len(changes.of('status'))} status writes." in text

    cluster.apply(pod("alone"))
    cluster.settle()
    cluster.patch("pod", "alone", {"metadata": {"labels": {"mine": "since"}}})
    people, _, controllers = str(cluster.history("pod", "alone")).partition("Changes by controllers")
    assert ("mine: since" in people, "+   nodeName: " in people, "+   nodeName: " in controllers) == (True, False, True)


class Restarts:
    """Starts API servers, one after another, on one database and one archive."""

    def __init__(self, folder, **server):
        self.archive, self._folder = folder / "history.db", folder
        self.clock = VirtualClock(datetime(2025, 1, 1, tzinfo=UTC))
        self._settings, self._keyring = Settings(server=ServerSettings(**server)), Keyring()

    @asynccontextmanager
    async def __call__(self):
        journal, tasks = SqliteJournal(self._folder / "state.db"), Tasks(self.clock)
        async with environment(self._settings, journal, self._keyring, tasks, archive=self.archive) as running:
            self.client, self.running = running.client, running
            yield

    async def apply(self, *objects):
        await applying.apply(self.client, manifests.load(objects), self.running.tasks.settle)

    async def history(self, of, name, namespace="default"):
        return await explain_history(self.client, of, name, namespace)


async def test_peoples_changes_outlast_a_restart_within_bounds_and_with_secrets_hidden(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MOST_OF_AN_OBJECT", 3)
    server = Restarts(tmp_path)

    def secret(password):
        return resource("v1", "Secret", "db", {"annotations": {"note": password}}, stringData={"password": password})

    async with server():
        await server.apply(*(config_map("c", {"count": f"n{count}"}) for count in range(5)))
        await server.apply(secret("first-pass"), secret("second-pass"), secret("third-pass"))
        await server.apply(namespace("left"), config_map("private", namespace="left"))
        await server.client.delete(await server.client.get(ConfigMap, "private", "left"))
        await server.client.delete(await server.client.get(Namespace, "left"))
        left = await server.client.get(Namespace, "left")
        await server.client.update(left.replace(spec=left.spec.replace(finalizers=())), "finalize")
    for value in (b"first-pass", b"second-pass", b"third-pass"):
        assert value not in server.archive.read_bytes()
        assert base64.b64encode(value) not in server.archive.read_bytes()

    async with server():
        await server.apply(config_map("c", {"count": "n5"}), secret("fourth-pass"))
        changes = await server.history(ConfigMap, "c")
        assert [change.diff.count(f"+   count: n{count}") for count, change in enumerate(changes, 3)] == [1, 1, 1]
        assert ({change.user for change in changes}, changes.is_complete) == ({"wherry-admin"}, False)
        hidden = str(await server.history(Secret, "db"))
        assert "-   password: (hidden, value 3)\n+   password: (hidden, value 4)" in hidden
        assert "-pass" not in hidden
        with pytest.raises(ApiError, match="not found"):
            await server.history(ConfigMap, "private", "left")

        server.clock.jump(server.clock.now() + timedelta(days=31))
        assert [change.action for change in await server.history(ConfigMap, "c")] == ["existed", "updated"]


async def test_the_archive_is_bounded_spares_what_is_encrypted_and_outlives_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MOST_BYTES", 2**17)
    keys = {"keys": [{"name": "one", "secret": base64.b64encode(bytes(32)).decode()}]}
    rules = [{"resources": ["serviceaccounts"], "providers": [{"aesgcm": keys}, {"identity": {}}]}]
    encryption = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": rules}
    (tmp_path / "encryption.json").write_text(json.dumps(encryption))
    server = Restarts(tmp_path, encryption_config=str(tmp_path / "encryption.json"))
    server.archive.write_bytes(b"not a database" * 100)

    async with server():
        await server.apply(config_map("first"))
        assert len(await server.history(ConfigMap, "first")) == 1
        await server.apply(*(config_map(f"c{count}", {"a": f"mark{count}" + "x" * 30_000}) for count in range(9)))
        await server.apply(resource("v1", "ServiceAccount", "confidential"))

    kept = server.archive.read_bytes()
    assert len(kept) <= 2**17
    assert (b"mark0" in kept, b"mark8" in kept, b"confidential" in kept) == (False, True, False)
