import msgspec
import pytest

from tests.addons.ingress.manifests import backend, ingress, rule
from wherry.addons.ingress.routes import AmbiguousPath, RoutingTable
from wherry.api.types.networking import Ingress


def router(*manifests):
    table = RoutingTable(msgspec.convert(each, Ingress) for each in manifests)
    return lambda host, path: (route := table.route(host, path)) and route.backend.service.name


def test_the_longest_path_wins_and_then_the_exact_one():
    paths = {"/a": "a", "/a/b/": "ab", "=/a/b": "exact", "=/c/": "c", "~/d": "d", "/café": "cafe"}
    route = router(ingress("web", rule("", paths)))
    expected = {"/a": "a", "/a/": "a", "/a/bc": "a", "/ab": None, "/A": None, "/a/b": "exact", "/a/b/": "ab"}
    expected |= {"/a/b/c": "ab", "/c": None, "/c/": "c", "/d/e": "d", "/%61": "a", "/caf%C3%A9": "cafe", "/": None}
    assert {path: route("any.test", path) for path in expected} == expected


def test_the_closest_host_wins_and_a_wildcard_covers_one_label():
    rules = rule("a.shop.test", {"/": "a"}), rule("*.shop.test", {"/": "wild"}), rule("", {"/x/y": "any"})
    route = router(ingress("web", *rules))
    expected = {"a.shop.test": "a", "b.shop.test": "wild", "c.b.shop.test": "any", "shop.test": "any", "": "any"}
    assert {host: route(host, "/x/y") for host in expected} == expected


def test_a_default_back_end_serves_its_own_hosts_first():
    first, second = (ingress(n, rule(f"{n}.test", {"/x": "x"}), defaultBackend=backend(n)) for n in "ab")
    hosts = "a.test", "b.test", "c.test"
    assert [router(first, second)(host, "/") for host in hosts] == ["a", "b", "a"]
    assert [router(first, second, ingress("all"))(host, "/") for host in hosts] == ["a", "b", "web"]


GUARDED = router(ingress("web", rule("", {"/": "web", "/public": "public", "/admin": "admin", "=/key": "key"})))


@pytest.mark.parametrize(
    "path",
    [
        *("/public/../admin", "/public/%2e%2E/admin", "/public/..%2fadmin", "/public/..;/admin", "/public/..\\admin"),
        *("/public/..", "//admin", "/./admin", "/admin%2fusers", "/admin;x/users", "/%5cadmin", "/key;x", "/;/admin"),
    ],
)
def test_a_path_that_a_back_end_might_read_as_another_rules_is_refused(path):
    with pytest.raises(AmbiguousPath):
        GUARDED("", path)


@pytest.mark.parametrize("path", ["/public/a%2Fb", "/public//a", "/public/a;v=1", "/public/a..b", "/public/./a"])
def test_an_odd_path_within_one_rule_passes(path):
    assert GUARDED("", path) == "public"
