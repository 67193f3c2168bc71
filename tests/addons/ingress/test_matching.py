import pytest

from tests.addons.ingress.manifests import backend, ingress, rule

HOSTS = pytest.mark.parametrize("host", ["", "shop.test"])  # A plain request to an exact host takes a shortcut.


async def serve(harness, *names):
    for name in names:
        await harness.serve(name)


@HOSTS
async def test_the_longest_path_wins_and_then_the_exact_one(bare, harness, host):
    paths = {"/a": "a", "/a/b/": "ab", "=/a/b": "exact", "=/c/": "c", "~/d": "d", "/café": "cafe"}
    await serve(harness, *paths.values())
    await bare.apply(ingress("web", rule(host, paths)))
    expected = {"/a": "a", "/a/": "a", "/a/bc": "a", "/ab": 404, "/A": 404, "/a/b": "exact", "/a/b/": "ab"}
    expected |= {"/a/b/c": "ab", "/c": 404, "/c/": "c", "/d/e": "d", "/%61": "a", "/caf%C3%A9": "cafe", "/": 404}
    assert {path: await harness.get(path) for path in expected} == expected


async def test_the_closest_host_wins_and_a_wildcard_covers_one_label(bare, harness):
    await serve(harness, "a", "wild", "any")
    rules = (
        rule("a.shop.test", {"/x": "a"}),
        rule("*.shop.test", {"/x": "wild"}),
        rule("", {"/x/y": "any", "/z": "any"}),
    )
    await bare.apply(ingress("web", *rules))
    expected = {"a.shop.test": "a", "b.shop.test": "wild", "c.b.shop.test": "any", "shop.test": "any", "[::1]:8": "any"}
    assert {host: await harness.get("/x/y", host) for host in expected} == expected
    assert await harness.get("/z", "a.shop.test") == "any"
    assert (await harness.raw(b"GET /z HTTP/1.0\r\n\r\n")).split()[1] == b"200"


async def test_a_default_back_end_serves_its_own_hosts_first(bare, harness):
    await serve(harness, "a", "b", "web")
    await bare.apply(*(ingress(n, rule(f"{n}.test", {"/x": "x"}), defaultBackend=backend(n)) for n in "ab"))
    hosts = "a.test", "b.test", "c.test"
    assert [await harness.get(host=host) for host in hosts] == ["a", "b", "a"]
    await bare.apply(ingress("all"))
    assert [await harness.get(host=host) for host in hosts] == ["a", "b", "web"]


@HOSTS
async def test_a_path_that_a_back_end_might_read_as_another_rules_is_refused(bare, harness, host):
    await serve(harness, "web", "public", "admin", "key")
    await bare.apply(ingress("web", rule(host, {"/": "web", "/public": "public", "/admin": "admin", "=/key": "key"})))
    refused = [
        *("/public/../admin", "/public/%2e%2E/admin", "/public/..%2fadmin", "/public/..;/admin", "/public/..\\admin"),
        *("/public/..", "//admin", "/./admin", "/admin%2fusers", "/admin;x/users", "/%5cadmin", "/key;x", "/;/admin"),
    ]
    assert {path: await harness.get(path) for path in refused} == dict.fromkeys(refused, 400)
    assert await harness.get("/admin", "shop.test/public") == 400
    odd = ["/public/a%2Fb", "/public//a", "/public/a;v=1", "/public/a..b", "/public/./a", "/public/100%"]
    assert {path: await harness.get(path) for path in odd} == dict.fromkeys(odd, "public")
