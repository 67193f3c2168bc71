from tests.addons.ingress.manifests import ingress
from tests.builders import deployment, resource, service

NGINX = "nginx.ingress.kubernetes.io"


def test_a_guard_that_cannot_be_enforced_is_named_and_one_that_can_is_healthy(cluster):
    basic = {f"{NGINX}/auth-type": "basic", f"{NGINX}/auth-secret": "users", f"{NGINX}/ssl-redirect": "true"}
    cluster.apply([deployment("web"), service("web"), ingress("basic", annotations=basic)])
    cluster.apply(ingress("outside", annotations={f"{NGINX}/auth-url": "http://login"}))
    cluster.settle()

    assert "answers 403 on all its paths" in str(found := cluster.why("ingress", "outside"))
    assert found.details == (f"Annotation {NGINX}/auth-url.",)
    assert "the Secret users does not exist" in str(cluster.why("ingress", "basic"))
    cluster.apply(resource("v1", "Secret", "users", stringData={"auth": "ann:$apr1$12345678$abcdefghijklmnopqrstuv"}))
    assert cluster.why("ingress", "basic").healthy
