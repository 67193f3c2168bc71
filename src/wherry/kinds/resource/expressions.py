"""The CEL with which classes and claims select devices. Importing this loads CEL, so do it on first use."""

from wherry.api import cel
from wherry.api.causes import FieldPath
from wherry.kinds.rules import Causes


def _by_domain_and_name(value: cel.Type) -> cel.Type:
    by_name = cel.map_of(value, cel.STRING.bounded(32)).bounded(32)
    return cel.map_of(by_name, cel.STRING.bounded(63)).bounded(32)


DEVICE = cel.object_of(
    "kubernetes.DRADevice",
    {
        "driver": cel.STRING.bounded(63),
        "attributes": _by_domain_and_name(cel.DYN.bounded(64)),
        "capacity": _by_domain_and_name(cel.QUANTITY),
    },
)
ENVIRONMENT = cel.Environment({"device": DEVICE}, bind=True)


def compile_selector(source: str) -> cel.Program:
    """Compile a selector, or raise CompileError. An attribute's type is known only when the selector runs."""
    program = ENVIRONMENT.compile(source)
    if program.result_type not in (cel.BOOL, cel.DYN):
        raise cel.CompileError(f"must evaluate to bool, not {program.result_type}", source, 0)
    return program


def check_selector(source: str, at: FieldPath) -> Causes:
    try:
        cost = compile_selector(source).estimated_cost
    except cel.CompileError as error:
        yield at.invalid(f"compilation failed: {error}", source)
        return
    if cost > cel.CALL_LIMIT:
        yield at.forbidden(f"too complex, exceeds cost limit: it may cost {cost}, and {cel.CALL_LIMIT} is allowed")


def version(text: str) -> str | None:
    """Say what is wrong with a version attribute, if anything is."""
    try:
        cel.Semver.parse(text)
    except ValueError as error:
        return str(error)
    return None
