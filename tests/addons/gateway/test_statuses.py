"""What a simulated cluster says of Gateway API's objects."""

import pytest

from tests.addons.gateway.manifests import GROUP, custom, definitions, gateway, listener, route, to
from tests.builders import deployment, resource, service


@pytest.fixture(autouse=True)
def edge(cluster):
    cluster.apply(definitions())
    cluster.apply([deployment("web"), service("web"), gateway("edge", listener(port=80, hostname="*.shop.test"))])
    cluster.settle()


def faults(holder):
    bad = {"Conflicted": "True", "PartiallyInvalid": "True"}
    return {
        each["type"]: each["reason"]
        for each in holder["conditions"]
        if each["status"] == bad.get(each["type"], "False")
    }


def of_route(cluster, name):
    cluster.settle()
    (parent,) = cluster.get("httproute", name)["status"]["parents"]
    return faults(parent)


def test_a_route_is_accepted_or_told_why_not(cluster):
    mirrored = to("web", filters=[{"type": "RequestMirror"}])
    routes = {
        "good": (route("good", to("web"), hostnames=["eu.shop.test"]), {}),
        "host": (route("host", to("web"), hostnames=["other.test"]), {"Accepted": "NoMatchingListenerHostname"}),
        "port": (route("port", to("web"), parent={"name": "edge", "port": 81}), {"Accepted": "NoMatchingParent"}),
        "gone": (route("gone", to("wbe")), {"ResolvedRefs": "BackendNotFound"}),
        "kind": (route("kind", to({"name": "web", "kind": "Bucket"})), {"ResolvedRefs": "InvalidKind"}),
        "half": (route("half", to("web"), mirrored), {"PartiallyInvalid": "UnsupportedValue"}),
        "none": (route("none", mirrored), {"Accepted": "UnsupportedValue"}),
    }
    cluster.apply([manifest for manifest, _ in routes.values()] + [route("lost", to("web"), parent="egde")])
    assert {name: of_route(cluster, name) for name in routes} == {name: each[1] for name, each in routes.items()}

    status = cluster.get("gateway", "edge")["status"]
    assert (faults(status), len(status["addresses"]), status["listeners"][0]["attachedRoutes"]) == ({}, 3, 5)
    assert faults(cluster.get("gatewayclass", "wherry")["status"]) == {}
    assert cluster.why("httproute", "good").healthy
    assert "one of the listener's host names" in str(cluster.why("httproute", "host"))
    assert "Did you mean web?" in str(cluster.why("httproute", "gone"))
    assert "Did you mean edge?" in str(cluster.why("httproute", "lost"))

    cluster.apply(
        resource(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            "closed",
            spec={"podSelector": {}, "ingress": [{"from": [{"podSelector": {}}]}]},
        )
    )
    assert "Allow ingress from the ipBlock 10.95.0.1/32" in str(cluster.why("httproute", "good"))


def test_another_namespace_needs_a_grant_and_other_controllers_keep_their_entries(cluster):
    cluster.apply(
        [resource("v1", "Namespace", "shop"), service("cart") | {"metadata": {"name": "cart", "namespace": "shop"}}]
    )
    cluster.apply(route("cart", to({"name": "cart", "namespace": "shop"})))
    assert of_route(cluster, "cart") == {"ResolvedRefs": "RefNotPermitted"}
    source = {"group": GROUP, "kind": "HTTPRoute", "namespace": "default"}
    cluster.apply(
        custom("ReferenceGrant", "all", "shop", **{"from": [source], "to": [{"group": "", "kind": "Service"}]})
    )
    assert of_route(cluster, "cart") == {}

    theirs = {"parentRef": {"name": "theirs"}, "controllerName": "example.com/other", "conditions": []}
    cluster.patch("httproute", "cart", {"status": {"parents": [theirs]}}, subresource="status")
    cluster.settle()
    assert len(cluster.get("httproute", "cart")["status"]["parents"]) == 2
    cluster.delete("gateway", "edge")
    cluster.settle()
    assert cluster.get("httproute", "cart")["status"]["parents"] == [theirs]


def test_a_listener_that_cannot_be_served_says_why_and_holds_up_no_other(cluster):
    listeners = [
        listener("shared", 80),
        listener("plain", 443),
        listener("ssh", 22),
        listener("udp", 53, "UDP"),
        listener("secure", 8443, "HTTPS", secret="missing"),
    ]
    cluster.apply(gateway("many", *listeners))
    cluster.apply(gateway("mutual", listener("a", 9443, "HTTPS", secret="missing"), tls={"frontend": {"default": {}}}))
    cluster.apply(gateway("fixed", addresses=[{"value": "192.0.2.1"}]))
    cluster.settle()

    status = cluster.get("gateway", "many")["status"]
    assert faults(status) == {}
    assert {each["name"]: set(faults(each).values()) - {"Invalid"} for each in status["listeners"]} == {
        "shared": set(),
        "plain": {"ProtocolConflict"},
        "ssh": {"PortUnavailable"},
        "udp": {"UnsupportedProtocol"},
        "secure": {"InvalidCertificateRef"},
    }
    assert "cannot check clients' certificates" in str(cluster.why("gateway", "mutual"))
    assert faults(cluster.get("gateway", "fixed")["status"]) == {"Programmed": "AddressNotUsable"}

    cluster.delete("crd", f"gateways.{GROUP}")
    cluster.settle()
    cluster.apply(definitions())
    cluster.apply(gateway("again"))
    cluster.settle()
    assert faults(cluster.get("gateway", "again")["status"]) == {}
