"""Answers recorded from Kubernetes, and the same expressions mangled at random."""

import random
import re
from collections import Counter
from pathlib import Path

import pytest

from tests.sampling import examples
from wherry.api import cel


def recorded(name):
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return [tuple(line.split("  =>  ")) for line in lines if line and not line.startswith("#")]


def text(max_length):
    return cel.STRING.bounded(4 * max_length)


def item(name):
    return cel.object_of(name, {"s": text(30), "i": cel.INT, "l": cel.list_of(text(5)).bounded(3)})


SCHEMA = cel.object_of(
    "Spec",
    {
        "i": cel.INT,
        "b": cel.BOOL,
        "s": text(100),
        "t": text(50),
        "o": item("O"),
        "l": cel.list_of(text(20)).bounded(10),
        "n": cel.list_of(cel.INT).bounded(7),
        "os": cel.list_of(item("Os")).bounded(6),
        "m": cel.map_of(text(40)).bounded(5),
        "by": cel.STRING_FORMATS["byte"].bounded(60),
        "ts": cel.STRING_FORMATS["date-time"],
        "d": cel.STRING_FORMATS["duration"],
        "ios": cel.DYN.bounded(3 * 1024 * 1024 - 2),
    },
)
PRINT = cel.Environment({"value": cel.DYN}).compile("'%s'.format([[value]])")


def outcome(source, *, stored=False):
    try:
        program = cel.Environment({}).compile(source)
        if program.error_before_35 and not stored:
            raise program.error_before_35
        return PRINT.evaluate({"value": program.evaluate({})})[1:-1]
    except cel.CompileError:
        return "refused"
    except cel.EvalError:
        return "error"


def estimate(source):
    cost = cel.Environment({"self": SCHEMA, "oldSelf": SCHEMA}).compile(source).estimated_cost
    return "unbounded" if cost > 10**8 else str(cost)


@pytest.mark.parametrize(("file", "answer"), [("values.txt", outcome), ("estimates.txt", estimate)])
def test_answers_match_kubernetes(file, answer):
    answers = [(source, answer(source), expected) for source, expected in recorded(file)]

    assert len(answers) > 100
    assert [(source, found, expected) for source, found, expected in answers if found != expected] == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("[1, 2, 3].slice(1, 3)", "[2, 3]"),
        ("[1].slice(0, 2)", "error"),
        ("[[[1]], [[2]]].flatten()", "[[1], [2]]"),
        ("[[[1]], [[2]]].flatten(2)", "[1, 2]"),
        ("[1, 2, 1].distinct()", "[1, 2]"),
        ("[3, 1].sort()", "[1, 3]"),
        ("['a', 'bb', ''].sortBy(x, -x.size())", '["bb", "a", ""]'),
        ("lists.range(3).reverse()", "[2, 1, 0]"),
    ],
)
def test_list_extensions_work_in_stored_expressions_only(source, expected):
    assert (outcome(source, stored=True), outcome(source)) == (expected, "refused")


def test_mangled_expressions_raise_only_the_documented_errors():
    rng = random.Random(1)
    sources = [source for name in ("values.txt", "estimates.txt") for source, _ in recorded(name)]
    corpus = [re.findall(r"'[^']*'|\w+|.", source) for source in sources]
    words = [word for source in corpus for word in source]
    junk = [None, True, -1, 2**63 - 1, 10**400, 1.5, float("nan"), "", "\ud800", [], [None, 1], (("a",),), {"a": {}}]
    environment = cel.Environment({"self": SCHEMA, "oldSelf": SCHEMA, "x": cel.DYN}, bind=True)
    seen = Counter()
    for _ in range(examples(8000)):
        tokens = list(rng.choice(corpus))
        literals = [at for at, token in enumerate(tokens) if token[0] in "'0123456789"]
        if literals and rng.random() < 0.7:
            tokens[rng.choice(literals)] = rng.choice(["x", "x", f"dyn({rng.choice(sources)})"])
        else:
            tokens[rng.randrange(len(tokens))] = rng.choice(words)
        data = {name: rng.choice(junk) for name in SCHEMA.fields}
        try:
            program = environment.compile("".join(tokens))
            assert program.estimated_cost >= 0
            program.evaluate({"self": data, "oldSelf": data, "x": rng.choice(junk)}, limit=10_000)
            seen["value"] += 1
        except cel.CelError as error:
            seen[type(error)] += 1
    assert min(seen["value"], seen[cel.CompileError], seen[cel.EvalError]) > examples(500)
