"""No text of a user's changes the proxy's configuration beyond its own route."""

import re

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.addons.gateway.manifests import custom, gateway, listener, prefix, rewriting, route, setting, to
from tests.addons.ingress.manifests import ingress, rule
from tests.builders import service
from tests.sampling import examples
from wherry.addons.proxy.haproxy import config
from wherry.addons.proxy.haproxy.files import MAIN
from wherry.api.types.core import Secret, Service
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.networking import Ingress
from wherry.api.types.objects import CustomObject
from wherry.routing import ingress as ingresses
from wherry.routing.gateway import translation
from wherry.routing.model import KeyPair
from wherry.routing.references import Lookups

NGINX = "nginx.ingress.kubernetes.io"
HASH = "$2y$04$" + "a" * 53
WEB = msgspec.convert(service("web") | {"spec": {"ports": [{"port": 80, "protocol": "TCP"}]}}, Service)
PIECES = [
    *"\n\r\t\0 #'\"\\${}%[](),;|&=/*.-!é",
    "a",
    "1",
    "if",
    "\nbackend evil\n",
    "${HOME}",
    "%[src]",
    "\\x0a",
    "\x85",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
PLAIN = {
    "host": "a.test",
    "path": "/a",
    "regex": "/b(.*)",
    "name": "x-a",
    "value": "a",
    "method": "GET",
    "target": "/c",
    "realm": "a",
    "user": "ann",
    "hash": HASH,
    "range": "10.0.0.0/8",
    "number": "1",
}


def parts(texts):
    """The parts of a route and an Ingress that have these texts wherever they can."""
    host, path, regex, name, value, method, target, realm, user, hashed, ranges, number = texts.values()
    named = [{"name": name, "value": value}, {"name": f"{name}2", "value": regex, "type": "RegularExpression"}]
    matches = [prefix(path) | {"method": method, "headers": named, "queryParams": named}]
    redirect = {"type": "RequestRedirect", "requestRedirect": {"hostname": host}}
    rules = [
        to("web", matches=matches, filters=[setting(name, value), rewriting(replacePrefixMatch=target)]),
        to(matches=[{"path": {"type": "RegularExpression", "value": regex}}], filters=[redirect]),
        to("web", timeouts={"request": f"{number}s"}),
    ]
    objects = {}
    for each in (
        custom("GatewayClass", "wherry", controllerName="wherry.dev/gateway"),
        gateway("edge", listener(), listener("named", hostname=host)),
        route("web", *rules, hostnames=[host]),
    ):
        metadata = msgspec.convert(each["metadata"], ObjectMeta)
        objects[each["kind"]] = [CustomObject(kind=each["kind"], metadata=metadata, body={"spec": each["spec"]})]
    lookups = Lookups(lambda _: WEB, lambda _: Secret(data={"auth": f"{user}:{hashed}".encode()}), None)
    yield from translation.translate(objects, {}, translation.Placement(), lookups).parts.values()

    marks = {"rewrite-target": target, "auth-type": "basic", "auth-secret": "a", "auth-realm": realm}
    marks |= {"whitelist-source-range": ranges, "proxy-body-size": number, "proxy-read-timeout": number}
    annotations = {f"{NGINX}/{key}": each for key, each in marks.items()}
    # The API server checks an Ingress's host, and little of its path.
    manifest = ingress("web", rule("b.test", {f"~{regex}": "web", f"={path}": "web"}), annotations=annotations)
    translated = ingresses.translate([msgspec.convert(manifest, Ingress)], ingresses.Entrance((18080, 18443)), lookups)
    yield from (each.part for each in translated.values())


def files(texts):
    made = list(parts(texts))
    surroundings = config.Surroundings(dict.fromkeys(config.sockets_for(made), (3,)), KeyPair(b"", ()), is_root=True)
    return config.Configuration(made, surroundings).files(lambda _: ())


def lines(texts):
    return files(texts)[MAIN].decode("ascii").split("\n")


def shape(line):
    """What HAProxy's first layer makes of a line: its first word, how many follow, and where it has syntax."""
    words = line.split()
    inert = (re.sub(r"\\x[0-9a-f]{2}", "", word) for word in words)
    return *words[:1], *(re.sub(r"""[^#'"\\${}]""", "", word.replace("''", "")) for word in inert)


@settings(max_examples=examples(150))
@given(st.dictionaries(st.sampled_from(list(PLAIN)), TEXTS, min_size=1, max_size=2))
def test_users_text_adds_no_line_no_word_and_no_syntax(hostile):
    texts = PLAIN | {field: PLAIN[field] + text for field, text in hostile.items()}
    made = files(texts)
    found = made[MAIN].decode("ascii").split("\n")

    assert set(map(shape, found)) <= SHAPES
    # The second layer evaluates `%[`. Only our own expressions are there, and none in a rewrite but as `%%`.
    formats = " ".join(line for line in found if "-m reg" not in line or "replace-path" in line).replace("%%", "")
    unquoted = re.sub(r"replace-path \S+", "", formats)
    assert set(re.findall(r"%\[(\w+)", unquoted)) <= {"bin", "var", "src", "req", "pathq", "fc_http_major"}
    assert unquoted.count("%[src]") == 4  # Two headers on each of two ports.
    for path, content in made.items():
        if path.endswith((".map", ".acl")):
            assert all(
                re.fullmatch(r"[\w^$\\.+\[\]:/?~,=@-]+( [\w-]+)?", line) for line in content.decode().splitlines()
            )


SHAPES = set(map(shape, lines(PLAIN)))
