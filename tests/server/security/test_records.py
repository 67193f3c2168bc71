"""What a server leaves behind: its audit log, and its database."""

import asyncio
import base64
import json

import pytest

from tests.builders import config_map
from tests.securing import MAPS, SECRETS, answering, cluster_with, secret, status, written
from wherry.server.audit import sinks
from wherry.server.config.files import FileError
from wherry.server.config.settings import AuditSettings, ServerSettings
from wherry.server.security import Security
from wherry.store.journals import JournalError
from wherry.store.journals.sqlite.journal import SqliteJournal

SECRET = "swordfish-swordfish-swordfish!"
POLICY = """apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - {level: None, verbs: [list, watch]}
  - {level: RequestResponse, namespaces: [default], resources: [{group: "", resources: [configmaps, secrets]}]}
"""
ENCRYPTION = """apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
"""


def shows_secret(content):
    return SECRET.encode() in content or base64.b64encode(SECRET.encode()) in content


async def test_the_log_has_callers_within_and_without_but_no_secret(tmp_path):
    log = tmp_path / "audit.log"
    async with cluster_with(audit=AuditSettings(written(tmp_path / "policy", POLICY), str(log))) as api:
        await api.call("POST", MAPS, config_map("mine"))
        await api.call("POST", SECRETS, secret("s", key=SECRET))
        await api.call("GET", f"{MAPS}/mine", headers={"Impersonate-User": "bob"}, expect=403)
        async with api.session() as stranger:
            await status(stranger, "GET", f"{MAPS}/mine", headers={"Authorization": f"Bearer {SECRET}"})

    events = [json.loads(line) for line in log.read_text().splitlines()]
    published, made, hidden, refused, unknown = (each for each in events if each["stage"] == "ResponseComplete")
    assert published["user"]["username"] == "system:serviceaccount:kube-system:root-ca-cert-publisher"
    assert (made["objectRef"]["name"], made["responseStatus"]["code"]) == ("mine", 201)
    assert made["responseObject"]["metadata"]["uid"]
    assert [each["auditID"] for each in events].count(made["auditID"]) == 2
    assert (hidden["level"], refused["impersonatedUser"]["username"]) == ("Metadata", "bob")
    assert (refused["annotations"]["authorization.k8s.io/decision"], unknown["responseStatus"]["code"]) == (
        "forbid",
        401,
    )
    assert not shows_secret(log.read_bytes())
    assert log.stat().st_mode & 0o777 == 0o600


async def test_a_body_that_cannot_be_read_is_logged_as_a_failure_and_a_secret_is_not_quoted(tmp_path):
    log = tmp_path / "audit.log"
    async with cluster_with(audit=AuditSettings(written(tmp_path / "policy", POLICY), str(log))) as api:
        await api.call("POST", SECRETS, {"kind": SECRET, "data": 1}, expect=400)

    last = json.loads(log.read_text().splitlines()[-1])
    assert last["responseStatus"] == {"metadata": {}, "code": 400, "status": "Failure", "reason": "BadRequest"}
    assert not shows_secret(log.read_bytes())


async def test_a_full_log_is_rotated(tmp_path):
    file = sinks.LogFile(tmp_path / "log", most_bytes=3, backups=2)
    for event in (b"1", b"2", b"3", b"4"):
        await file.write([event])

    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "log": "4\n",
        "log.1": "3\n",
        "log.2": "2\n",
    }


async def test_a_stuck_back_end_holds_up_no_request_and_costs_bounded_memory(tmp_path, caplog):
    released, received = asyncio.Event(), []

    async def slowly(batch):
        await released.wait()
        received.extend(batch["items"])
        return {}

    async with answering(tmp_path / "hook", slowly) as hook:
        audit = AuditSettings(written(tmp_path / "policy", POLICY), webhook=hook)
        async with cluster_with(audit=audit) as api:
            for _ in range(12):
                await api.call("POST", f"{MAPS}?dryRun=All", config_map("large", {"key": "x" * 1_000_000}))
            released.set()

    assert sinks.MOST_WAITING_BYTES / 2 < len(json.dumps(received)) < sinks.MOST_WAITING_BYTES * 1.01
    assert "audit events were dropped" in caplog.text


async def test_a_request_that_a_blocking_back_end_cannot_record_is_not_carried_out(tmp_path):
    async def choosy(batch):
        return None if any(event["verb"] == "delete" for event in batch["items"]) else {}

    async with answering(tmp_path / "hook", choosy) as hook:
        audit = AuditSettings(written(tmp_path / "policy", POLICY), webhook=hook, webhook_mode="blocking")
        async with cluster_with(audit=audit) as api:
            await api.call("POST", MAPS, config_map("kept"))
            await api.call("DELETE", f"{MAPS}/kept", expect=500)
            await api.call("GET", f"{MAPS}/kept")


def provider(cipher, name):
    return f"      - {cipher}: {{keys: [{{name: {name}, secret: {base64.b64encode(name.encode() * 32).decode()}}}]}}\n"


async def test_a_secret_is_encrypted_moved_to_a_new_key_and_decrypted_again(tmp_path):
    async def restart(*providers, make=False):
        """Whether the database shows the secret afterwards."""
        config = written(tmp_path / "config", ENCRYPTION + "".join(providers)) if providers else ""
        async with cluster_with(SqliteJournal(tmp_path / "state.db"), encryption_config=config) as api:
            if make:
                await api.call("POST", SECRETS, secret("s", key=SECRET))
            assert shows_secret((await api.call("GET", f"{SECRETS}/s"))["data"]["key"].encode())
        return any(shows_secret(path.read_bytes()) for path in tmp_path.glob("state.db*"))

    first, second = provider("aescbc", "a"), provider("aesgcm", "b")
    assert await restart(make=True)
    assert not await restart(first)
    for lacking in ((), (second,)):
        with pytest.raises(JournalError, match="secrets/default/s is encrypted with the aescbc key 'a'"):
            await restart(*lacking)
    assert not await restart(second, first)
    assert not await restart(second)
    assert await restart("      - identity: {}\n", second)


@pytest.mark.parametrize(
    ("setting", "content", "complaint"),
    [
        ("encryption_config", ENCRYPTION + "      - kms: {name: vault}\n", "line 6: .*neither secretbox nor kms"),
        ("encryption_config", ENCRYPTION + "      - aesgcm: {keys: [{name: a, secret: YQ==}]}\n", "line 6: .*32 bytes"),
        ("audit", POLICY + "  - level: None\n    user: [a]\n", "line 7: .*unknown field `user`"),
        ("audit", POLICY + "\t- level: None\n", "line 6: "),
        ("token_file", f"a,b,c\n{SECRET}\n", "line 2: write token,user,uid"),
        ("authentication_config", "anonymous: {enabled: true}\n", "line 1: .*anonymous"),
        ("authorization_webhook", "{}", "current-context"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_line(tmp_path, setting, content, complaint):
    name = written(tmp_path / "file", content)
    value = AuditSettings(name, str(tmp_path / "log")) if setting == "audit" else name

    with pytest.raises(FileError, match=f"^{name}.*{complaint}") as refusal:
        Security.read(ServerSettings(**{setting: value}))

    assert SECRET not in str(refusal.value)
