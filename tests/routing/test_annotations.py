import msgspec

from tests.addons.ingress.manifests import ingress
from wherry.api.types.core import Secret
from wherry.api.types.networking import Ingress
from wherry.routing import annotations

NGINX = "nginx.ingress.kubernetes.io"


def unenforced(marks, secret=None, **options):
    found = annotations.read(msgspec.convert(ingress("web", annotations=marks), Ingress), lambda _: secret, **options)
    return found.unenforced


def test_guards_are_told_from_other_annotations():
    guards = {
        f"{NGINX}/auth-tls-verify-client": "on",
        f"{NGINX}/auth-secret": "without-a-type",
        f"{NGINX}/configuration-snippet": "deny all;",
        f"{NGINX}/proxy-ssl-verify": "on",
        "traefik.ingress.kubernetes.io/router.middlewares": "login@kubernetescrd",
        "alb.ingress.kubernetes.io/inbound-cidrs": "192.0.2.0/24",
        "haproxy.org/allow-list": "192.0.2.1",
        "konghq.com/plugins": "key",
        "kubernetes.io/ingress.allow-http": "false",
    }
    others = {f"{NGINX}/ssl-redirect": "true", f"{NGINX}/backend-protocol": "HTTPS", "example.com/author": "me"}
    assert unenforced(guards | others) == sorted(guards)


def test_source_ranges_close_an_ingress_whose_proxy_cannot_see_clients():
    assert unenforced({f"{NGINX}/whitelist-source-range": "10.0.0.0/8"}, sees_clients=False)
    assert not unenforced({f"{NGINX}/whitelist-source-range": "0.0.0.0/0,::/0"}, sees_clients=False)


def test_a_password_file_that_cannot_be_used_closes_the_ingress_and_is_not_quoted():
    marks = {f"{NGINX}/auth-type": "basic", f"{NGINX}/auth-secret": "users"}
    [reason] = unenforced(marks, Secret(data={"auth": b"ann:hunter2"}))
    assert "entry 1 of the Secret users" in reason
    assert "hunter2" not in reason
    assert "own namespace" in unenforced(marks | {f"{NGINX}/auth-secret": "other/users"}, Secret())[0]
