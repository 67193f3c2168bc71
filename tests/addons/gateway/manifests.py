"""Gateway API's objects, under definitions that check nothing. So wherry's own checks are all that there is."""

from tests.builders import resource

GROUP = "gateway.networking.k8s.io"
_PLURALS = {
    "GatewayClass": "gatewayclasses",
    "Gateway": "gateways",
    "HTTPRoute": "httproutes",
    "GRPCRoute": "grpcroutes",
    "TLSRoute": "tlsroutes",
    "ReferenceGrant": "referencegrants",
}


def definitions():
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    metadata = {"annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}}
    return [
        resource(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            f"{plural}.{GROUP}",
            metadata,
            spec={
                "group": GROUP,
                "names": {"kind": kind, "plural": plural},
                "scope": "Cluster" if kind == "GatewayClass" else "Namespaced",
                "versions": [version],
            },
        )
        for kind, plural in _PLURALS.items()
    ]


def custom(kind, name, namespace="default", **spec):
    return resource(f"{GROUP}/v1", kind, name, {"namespace": namespace}, spec=spec)


def listener(name="http", port=18080, protocol="HTTP", secret=None, **more):
    certified = {"tls": {"certificateRefs": [{"name": secret}]}} if secret else {}
    return {"name": name, "port": port, "protocol": protocol, **certified, **more}


def gateway(name, *listeners, **spec):
    return custom("Gateway", name, **{"gatewayClassName": "wherry", "listeners": listeners or [listener()], **spec})


def to(*services, matches=(), filters=(), **more):
    """A rule. A Service is a name, or the fields of a back end."""
    backends = [{"port": 80, **(each if isinstance(each, dict) else {"name": each})} for each in services]
    return {"backendRefs": backends, "matches": list(matches), "filters": list(filters), **more}


def route(name, *rules, parent="edge", kind="HTTPRoute", **spec):
    parents = [parent if isinstance(parent, dict) else {"name": parent}]
    return custom(kind, name, **{"parentRefs": parents, "rules": list(rules), **spec})


def prefix(value):
    return {"path": {"type": "PathPrefix", "value": value}}


def setting(name, value, of="Request"):
    return {"type": f"{of}HeaderModifier", f"{of.lower()}HeaderModifier": {"set": [{"name": name, "value": value}]}}


def rewriting(**path):
    (field,) = path
    return {"type": "URLRewrite", "urlRewrite": {"path": {"type": field[0].upper() + field[1:], **path}}}
