"""Draws batches of sequences from a seed: half for built-in kinds, and half for generated custom ones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from random import Random

from tools.parity.generate.seeds import Seed
from tools.parity.stateful import definitions, documents
from tools.parity.stateful.sequences import Batch, Request, Sequence
from tools.parity.trees import Json, canonical
from wherry.api.managedfields.apply import LAST_APPLIED
from wherry.api.patch import merge
from wherry.frozen import replace

# The short names of each kind's forms. A kind that stands twice is drawn twice as often. Kinds whose objects act on
# the rest of the cluster, such as APIService, are left out.
KINDS = """deploy deploy deploy podtemplate podtemplate pod pod sts ds rs rc job cronjob svc svc cm secret sa endpoints
    slice ingress netpol pdb pvc pv node quota limits lease role binding hpa+hpa1 hpa+hpa1 event+event1 storageclass
    csidriver csinode runtimeclass claim resourceslice validatinghook revision""".split()  # noqa: SIM905
_SCALABLE = ("deploy", "sts", "rs", "rc")
_TEMPLATES = {
    "podtemplate": ("template",),
    "cronjob": ("spec", "jobTemplate", "spec", "template"),
    **dict.fromkeys((*_SCALABLE, "ds", "job"), ("spec", "template")),
}
_METADATA = (
    {},
    {},
    {"labels": {"a": "a", "b": "b"}},
    {"annotations": {"a": "a"}, "labels": {"a": "b"}},
    {"finalizers": ["example.com/a", "example.com/b"]},
    {"finalizers": ["example.com/b"], "labels": {"c": "a"}},
    {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "a"}]},
)
_MANAGERS = ("one", "one", "one", "two", "two", "kubectl")
_VERBS = {"APPLY": 45, "MERGE": 10, "STRATEGIC": 16, "JSONPATCH": 6, "EDIT": 9, "PUT": 2, "DELETE": 4, "scale": 8}


@dataclass(frozen=True)
class Form:
    """One version of a kind, with the documents that the requests of one sequence are made from."""

    alias: str
    documents: list[Json]
    required: Json  # What every valid object has.
    subresources: tuple[str, ...]
    envelope: Json  # It has the apiVersion and the kind.
    is_custom: bool = False


def _scale_request(form: Form, query: str, rng: Random) -> Request:
    verb = rng.choice(["APPLY", "MERGE", "EDIT", "MERGE" if form.is_custom else "APPLY"])
    body: Json = {"spec": rng.choice([*({"replicas": count} for count in (0, 1, 1, 2, 2, -1)), {}])}
    if verb == "APPLY":
        query += rng.choice(["", "&force=true"])
        body |= {"apiVersion": "autoscaling/v1", "kind": "Scale"}
    return Request(verb, form.alias, body, "scale", query)


def _body(verb: str, form: Form, rng: Random) -> Json:
    document = rng.choice(form.documents)
    if verb == "JSONPATCH":
        if rng.random() < 0.15:
            return [{"op": "add", "path": "/metadata/managedFields", "value": rng.choice([[], [{}]])}]
        return documents.json_patch(document, form.required, rng)
    if rng.random() < {"APPLY": 0.25, "MERGE": 0.7, "STRATEGIC": 0.5}.get(verb, 0):
        document = documents.fragment(document, form.required, rng)
    document = documents.edited(document, form.required, rng)
    if verb == "STRATEGIC" and rng.random() < 0.6:
        return documents.with_directives(document, rng)
    return document


def _requests(form: Form, rng: Random) -> list[Request]:
    """One write, and a read if its reply does not show the object."""
    query = f"fieldManager={rng.choice(_MANAGERS)}"
    (verb,) = rng.choices(list(_VERBS), list(_VERBS.values()))
    if verb == "scale" and "scale" in form.subresources:
        return [_scale_request(form, query, rng), Request("GET", form.alias)]
    if verb == "DELETE":
        policy = rng.choice(["Background", "Background", "Foreground", "Orphan"])
        return [Request(verb, form.alias, query=f"propagationPolicy={policy}")]
    if verb == "scale" or (form.is_custom and verb in ("STRATEGIC", "PUT")):
        verb = rng.choice(["APPLY", "MERGE"])
    if verb == "APPLY" and rng.random() < 0.5:
        query += "&force=true"
    query += rng.choice([""] * 18 + ["&dryRun=All", "&fieldValidation=Strict"])
    subresource = "status" if "status" in form.subresources and rng.random() < 0.2 else ""
    if subresource and verb == "PUT":
        verb = "EDIT"
    return [Request(verb, form.alias, _body(verb, form, rng), subresource, query)]


def _applied_client_side(document: Json, form: Form) -> Json:
    """With the annotation that lets the manager `kubectl` take these fields over without a conflict."""
    typed = document | {key: form.envelope[key] for key in ("apiVersion", "kind")}
    return merge.apply(document, {"metadata": {"annotations": {LAST_APPLIED: canonical(typed)}}})


def _creation(form: Form, rng: Random) -> Request:
    document = rng.choice(form.documents)
    if rng.random() < 0.2:
        document = documents.edited(document, form.required, rng)
    verb = rng.choice(["APPLY", "APPLY", "POST"])
    if verb == "POST" and rng.random() < 0.4:
        return Request(verb, form.alias, _applied_client_side(document, form), query="fieldManager=client-side")
    return Request(verb, form.alias, document, query=f"fieldManager={rng.choice(_MANAGERS)}")


def _writes(forms: list[Form], count: int, rng: Random) -> list[Request]:
    """Some are sent twice, since the second should then change nothing."""
    writes = [_requests(rng.choice(forms), rng) * rng.choice([1] * 7 + [2]) for _ in range(count)]
    return [request for write in writes for request in write]


def _table(form: Form) -> Request:
    return Request("GET", form.alias, query="includeObject=None", as_table=True)


def _document(seed: Seed) -> Json:
    return {key: value for key, value in seed.object.items() if key not in ("apiVersion", "kind", "metadata")}


def _built_in_form(alias: str, seeds: Mapping[str, list[Seed]], rng: Random) -> Form:
    pool = []
    for seed in rng.choices(seeds[alias], k=2):
        document = _document(seed) | {"metadata": rng.choice(_METADATA)}
        if alias in _TEMPLATES and rng.random() < 0.7:
            pod_spec = rng.choice(seeds["pod"]).object["spec"]
            patch: Json = {"spec": {key: value for key, value in pod_spec.items() if key != "restartPolicy"}}
            for key in reversed(_TEMPLATES[alias]):
                patch = {key: patch}
            document = merge.apply(document, patch)
        if alias in _SCALABLE and rng.random() < 0.5:
            document = merge.apply(document, {"spec": {"replicas": rng.randint(0, 2)}})
        if alias == "pod":  # A token's volume has a random name, which no later request could repeat.
            document = merge.apply(document, {"spec": {"automountServiceAccountToken": False}})
        pool.append(document)
    minimal = seeds[alias][0]
    subresources = (*minimal.operations, *["scale"] * (alias in _SCALABLE))
    return Form(alias, pool, _document(minimal), subresources, minimal.object)


def _built_in_sequence(kind: str, seeds: Mapping[str, list[Seed]], rng: Random) -> Sequence:
    forms = [_built_in_form(alias, seeds, rng) for alias in kind.split("+")]
    return _creation(rng.choice(forms), rng), *_writes(forms, rng.randint(3, 6), rng), _table(forms[0])


def _custom_forms(versions: list[Json], rng: Random) -> list[Form]:
    forms = []
    for alias, version in zip(("widget", "widget2"), versions, strict=False):
        parts = definitions.schema_of(version)["properties"]
        pool = [
            {name: definitions.example(parts[name], rng) for name in names} | {"metadata": rng.choice(_METADATA)}
            for names in (("spec",), ("spec", "status"))
        ]
        envelope = {"apiVersion": f"$u.example.com/{version['name']}", "kind": "Widget"}
        forms.append(Form(alias, pool, {"spec": {}}, tuple(version["subresources"]), envelope, is_custom=True))
    return forms


def _custom_sequence(versions: list[Json], changed: list[Json], rng: Random) -> Sequence:
    forms = _custom_forms(versions, rng)
    before = [_creation(rng.choice(forms), rng), *_writes(forms, rng.randint(1, 3), rng)]
    after = [*_writes(_custom_forms(changed, rng), rng.randint(2, 3), rng), _table(forms[0])]
    return *before, *(replace(request, after_change=True) for request in after)


def batches(seeds: list[Seed], *, seed: int, count: int, size: int, kinds: list[str]) -> Iterator[Batch]:
    """Batches of at most `size` sequences, and `count` in all. Among `kinds`, `widget` stands for the custom ones."""
    by_alias = defaultdict(list)
    for each in seeds:
        if "update" in each.operations:
            by_alias[each.alias].append(each)
    built_in = [kind for kind in KINDS if not kinds or set(kind.split("+")) & set(kinds)]
    Random(seed).shuffle(built_in)
    has_custom = not kinds or "widget" in kinds
    for number, start in enumerate(range(0, count, size)):
        rng, members = Random(f"{seed} {number}"), range(min(size, count - start))
        if has_custom and (number % 2 or not built_in):
            versions = definitions.versions(rng)
            changed = definitions.changed(versions, rng)
            yield Batch(tuple(_custom_sequence(versions, changed, rng) for _ in members), versions, changed)
        else:
            drawn = (built_in[(start + member) % len(built_in)] for member in members)
            yield Batch(tuple(_built_in_sequence(kind, by_alias, rng) for kind in drawn))
