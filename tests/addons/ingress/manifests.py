from tests.builders import resource


def backend(service, **port):
    return {"service": {"name": service, "port": port or {"number": 80}}}


def rule(host, paths):
    """`paths` maps a path to a Service. One that starts with `=` is exact, and with `~` left to the implementation."""
    types = {"=": "Exact", "~": "ImplementationSpecific"}
    listed = [
        {"path": path.lstrip("=~"), "pathType": types.get(path[0], "Prefix"), "backend": backend(service)}
        for path, service in paths.items()
    ]
    return {"host": host, "http": {"paths": listed}}


def ingress(name, *rules, annotations=None, **spec):
    spec = {"rules": list(rules), **spec} if rules else {"defaultBackend": backend("web"), **spec}
    return resource("networking.k8s.io/v1", "Ingress", name, {"annotations": annotations or {}}, spec=spec)


def ingress_class(name, is_default=False):
    metadata = {"annotations": {"ingressclass.kubernetes.io/is-default-class": str(is_default).lower()}}
    return resource("networking.k8s.io/v1", "IngressClass", name, metadata, spec={"controller": "example.com/other"})
