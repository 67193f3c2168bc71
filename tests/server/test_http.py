"""What parity cannot show: other encodings, other transports, compaction, and limits."""

import asyncio
import json
import ssl

import aiohttp
import pytest

from tests.builders import config_map, names
from wherry.api.codecs import protobuf
from wherry.api.requests import User
from wherry.api.schema import named
from wherry.api.types.core import ConfigMap
from wherry.api.types.meta import ObjectMeta
from wherry.server.http import rendering
from wherry.server.rest import reading
from wherry.store import history

MAPS = "/api/v1/namespaces/default/configmaps"
PROTOBUF = "application/vnd.kubernetes.protobuf"


async def events(api, query, count, path=MAPS, accept="*/*"):
    async with api.http.get(f"{path}?watch=true&{query}", headers={"Accept": accept}) as response:
        return [json.loads(await response.content.readline()) for _ in range(count)]


async def test_a_streamed_list_ends_with_a_bookmark(api):
    made = await api.call("POST", MAPS, config_map("a"))
    added, mark = await events(
        api, "sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan", 2
    )

    assert (added["type"], added["object"], mark["type"]) == ("ADDED", made, "BOOKMARK")
    assert mark["object"]["metadata"]["annotations"] == {"k8s.io/initial-events-end": "true"}


async def test_a_streamed_table_of_any_kind_ends_with_a_row_that_says_so(api):
    query = "sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan"
    groups = (await api.call("GET", "/apis"))["groups"]
    roots = ["/api/v1", *(f"/apis/{version['groupVersion']}" for group in groups for version in group["versions"])]
    listed = [(root, each) for root in roots for each in (await api.call("GET", root))["resources"]]
    paths = [f"{root}/{each['name']}" for root, each in listed if "watch" in each["verbs"]]
    assert len(paths) > 50

    for path in paths:
        table = "application/json;as=Table;g=meta.k8s.io;v=v1"
        [mark] = await events(api, f"{query}&labelSelector=none", 1, path, table)
        [row] = mark["object"]["rows"]
        assert len(row["cells"]) == len(mark["object"]["columnDefinitions"]), path
        assert row["object"]["metadata"]["annotations"] == {"k8s.io/initial-events-end": "true"}, path


@pytest.mark.parametrize(("first", "members"), [(PROTOBUF, []), ("application/json", ["kind", "apiVersion"])])
async def test_listed_metadata_has_a_type_only_if_it_would_in_the_preferred_encoding(api, first, members):
    await api.call("POST", MAPS, config_map("a"))
    view = "as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

    async with api.http.get(MAPS, headers={"Accept": f"{first};{view},application/json;{view}"}) as response:
        [item] = (await response.json())["items"]
    assert (list(item), item["metadata"]["name"]) == ([*members, "metadata"], "a")


async def test_a_quiet_resource_is_as_fresh_as_the_newest_write(api):
    await api.call("POST", MAPS, config_map("a"))
    newest = (await api.call("POST", "/api/v1/namespaces/default/secrets", {"metadata": {"name": "s"}}))["metadata"][
        "resourceVersion"
    ]

    listed = await api.call("GET", f"{MAPS}?resourceVersionMatch=NotOlderThan&resourceVersion={newest}")
    assert (names(listed["items"]), int(listed["metadata"]["resourceVersion"]) >= int(newest)) == (["a"], True)


@pytest.mark.waits
async def test_a_watch_ends_with_a_bookmark_past_the_changes_of_others(api):
    since = (await api.call("GET", MAPS))["metadata"]["resourceVersion"]
    other = await api.call("POST", "/api/v1/namespaces/default/secrets", {"metadata": {"name": "s"}})

    (mark,) = await events(api, f"resourceVersion={since}&allowWatchBookmarks=true&timeoutSeconds=1", 1)
    assert (mark["type"], mark["object"]["metadata"]["resourceVersion"]) == (
        "BOOKMARK",
        other["metadata"]["resourceVersion"],
    )


async def test_what_history_no_longer_holds_is_gone(api, monkeypatch):
    monkeypatch.setattr(history, "LONGEST_HISTORY", 2)
    since = [(await api.call("POST", MAPS, config_map(name)))["metadata"]["resourceVersion"] for name in "abcd"][0]  # noqa: RUF015

    (error,) = await events(api, f"resourceVersion={since}", 1)
    assert (error["type"], error["object"]["code"], error["object"]["reason"]) == ("ERROR", 410, "Expired")
    await api.call("GET", f"{MAPS}?resourceVersion={since}&resourceVersionMatch=Exact", expect=410)


async def test_a_list_whose_snapshot_expired_can_go_on_in_the_present(api, monkeypatch):
    for name in "abc":
        await api.call("POST", MAPS, config_map(name))
    token = (await api.call("GET", f"{MAPS}?limit=1"))["metadata"]["continue"]
    with monkeypatch.context() as later:
        later.setattr(reading, "SNAPSHOT_SECONDS", 0)
        token = (await api.call("GET", f"{MAPS}?continue={token}", expect=410))["metadata"]["continue"]

    assert names((await api.call("GET", f"{MAPS}?continue={token}"))["items"]) == ["b", "c"]


async def test_a_large_collection_is_served_alike_and_keeps_no_encodings(api, monkeypatch):
    monkeypatch.setattr(rendering, "MOST_KEPT_ENCODINGS", 0)
    made = [await api.call("POST", MAPS, config_map(name)) for name in "abc"]

    assert [await api.call("GET", f"{MAPS}/{name}") for name in "abc"] == made
    assert [each["metadata"] for each in (await api.call("GET", MAPS))["items"]] == [each["metadata"] for each in made]
    assert not any(entry._json for entry in api.running.server.registry[ConfigMap].collection.entries())


async def test_a_watch_over_websocket(api):
    async with api.http.ws_connect(f"{MAPS}?watch=true") as socket:
        await api.call("POST", MAPS, config_map("a"))
        assert (await socket.receive_json())["object"]["metadata"]["name"] == "a"


async def test_protobuf_in_out_and_watched(api):
    headers = {"Content-Type": PROTOBUF, "Accept": PROTOBUF}
    body = protobuf.wrap("v1", "ConfigMap", protobuf.encode(ConfigMap(metadata=ObjectMeta(name="a"), data={"k": "v"})))
    async with api.http.post(MAPS, data=body, headers=headers) as response:
        _, kind, message = protobuf.unwrap(await response.read())
    assert (kind, protobuf.decode(message, ConfigMap).data) == ("ConfigMap", {"k": "v"})

    async with api.http.get(MAPS, headers=headers) as response:
        assert (listed := protobuf.unwrap(await response.read()))[1] == "ConfigMapList"
        assert listed[2].endswith(message)
    async with api.http.get(f"{MAPS}?watch=true", headers=headers) as response:
        frame = await response.content.readexactly(int.from_bytes(await response.content.readexactly(4)))
        assert frame == protobuf.tagged(1, b"ADDED") + protobuf.tagged(
            2, protobuf.tagged(1, protobuf.wrap("v1", kind, message))
        )
    async with api.http.post(MAPS, data=body[:20], headers=headers) as response:
        assert (
            protobuf.read(protobuf.unwrap(await response.read())[2], named("meta.Status"))["code"]
            == response.status
            == 400
        )


async def test_a_large_list_is_compressed_and_whole(api):
    for number in range(5):
        await api.call("POST", MAPS, config_map(f"m{number}", {"text": "x" * 100_000}))

    async with api.http.get(MAPS, headers={"Accept-Encoding": "gzip"}) as response:
        assert response.headers["Content-Encoding"] == "gzip"
        assert [len(item["data"]["text"]) for item in (await response.json())["items"]] == [100_000] * 5


@pytest.mark.parametrize(
    ("media", "body", "code"),
    [
        ("application/json", b'{"metadata": ', 400),
        ("application/json", b"[" * 10**5, 400),
        ("application/json", b'"text"', 400),
        ("application/yaml", b"a: [", 400),
        ("application/yaml", b"\xff\xfe\x00", 400),
        (PROTOBUF, b"k8s\x00\xff\xff", 400),
        ("application/json", b" " * (3 * 2**20 + 1), 413),
    ],
    ids=range(7),
)
async def test_a_bad_body_gets_a_status(api, media, body, code):
    async def chunks():
        yield body

    refusal = await api.call("POST", MAPS, data=chunks(), headers={"Content-Type": media}, expect=code)
    assert (refusal["kind"], refusal["code"]) == ("Status", code)


async def test_racing_patches_lose_nothing(api):
    await api.call("POST", MAPS, config_map("a"))
    headers = {"Content-Type": "application/merge-patch+json"}
    await asyncio.gather(
        *(api.call("PATCH", f"{MAPS}/a", {"data": {f"k{n}": "v"}}, headers=headers) for n in range(30))
    )

    assert len((await api.call("GET", f"{MAPS}/a"))["data"]) == 30


async def test_a_warning_cannot_forge_a_header(api):
    async with api.http.post(MAPS, json=config_map("a") | {'x"\r\nEvil: 1': 1}) as response:
        assert (response.status, "Evil" in response.headers) == (201, False)
        assert response.headers["Warning"] == '299 - "unknown field \\"x\\"  Evil: 1\\""'


async def test_only_a_known_caller_gets_past_health(api):
    async with api.session() as anonymous, api.session(User("stranger")) as stranger:
        for session, path, code in (
            (anonymous, "/readyz", 200),
            (anonymous, "/api", 403),
            (stranger, "/api", 200),
            (stranger, MAPS, 403),
        ):
            async with session.get(path) as response:
                assert response.status == code
    async with aiohttp.ClientSession() as plain:
        with pytest.raises(aiohttp.ClientError):
            await plain.get(api.config.server.replace("https", "http"))


async def test_the_certificates_pass_strict_verification(api):
    strict = api.config.tls()
    strict.verify_flags = ssl.VERIFY_X509_STRICT
    async with api.http.get(MAPS, ssl=strict, server_hostname="kubernetes.default.svc") as response:
        assert response.status == 200


async def test_metrics_count_requests_and_name_only_what_is_served(api):
    await api.call("POST", MAPS, config_map("a"))
    await api.call("GET", "/api/v1/made-up", expect=404)

    async with api.http.get("/metrics") as response:
        text = await response.text()
    assert (
        'code="201",group="",resource="configmaps",scope="namespace",subresource="",verb="POST",version="v1"} 1' in text
    )
    assert "made-up" not in text
