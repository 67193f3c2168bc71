"""The Common Expression Language, in the dialect of Kubernetes.

    scale = object_of("Scale", {"replicas": INT, "max-replicas": INT})
    program = Environment({"self": scale}).compile("self.replicas <= self.max__dash__replicas", returns=BOOL)
    program.estimated_cost                                                     # 5
    program.evaluate({"self": {"replicas": 2, "max-replicas": 3}}, Budget())   # True

Values are JSON data (a tuple counts as a list), or the classes exported here, or a `Quantity`. Any `Mapping` serves as
a map or an object, so a dict with `__missing__` gives defaults and `Lazy` computes fields on demand.

From a schema: there are `INT_OR_STRING` and the `STRING_FORMATS`, and `Type.bounded` gives strings,
lists, maps and int-or-string the size that estimation needs. An optional `oldSelf` is declared with `optional_of`, and
given as `Maybe(value)` or `NOTHING`.
"""

from wherry.api.cel.errors import CelError, CompileError, CostError, EvalError
from wherry.api.cel.library.authorizer import Authorizer, Check, Decision
from wherry.api.cel.library.semver import Semver
from wherry.api.cel.program import CALL_LIMIT, OBJECT_BUDGET, Budget, Environment, Program
from wherry.api.cel.types import (
    AUTHORIZER,
    BOOL,
    BYTES,
    DOUBLE,
    DURATION,
    DYN,
    INT,
    INT_OR_STRING,
    NULL,
    QUANTITY,
    RESOURCE_CHECK,
    SEMVER,
    STRING,
    STRING_FORMATS,
    TIMESTAMP,
    UINT,
    UNTYPED,
    Type,
    escape,
    list_of,
    map_list_of,
    map_of,
    object_of,
    optional_of,
    set_of,
)
from wherry.api.cel.values import NOTHING, Duration, Lazy, Maybe, Timestamp, UInt

__all__ = [
    "AUTHORIZER",
    "BOOL",
    "BYTES",
    "CALL_LIMIT",
    "DOUBLE",
    "DURATION",
    "DYN",
    "INT",
    "INT_OR_STRING",
    "NOTHING",
    "NULL",
    "OBJECT_BUDGET",
    "QUANTITY",
    "RESOURCE_CHECK",
    "SEMVER",
    "STRING",
    "STRING_FORMATS",
    "TIMESTAMP",
    "UINT",
    "UNTYPED",
    "Authorizer",
    "Budget",
    "CelError",
    "Check",
    "CompileError",
    "CostError",
    "Decision",
    "Duration",
    "Environment",
    "EvalError",
    "Lazy",
    "Maybe",
    "Program",
    "Semver",
    "Timestamp",
    "Type",
    "UInt",
    "escape",
    "list_of",
    "map_list_of",
    "map_of",
    "object_of",
    "optional_of",
    "set_of",
]
