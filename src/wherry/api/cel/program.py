"""From source text to a program that can be run many times."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from wherry.api.allowance import ALLOWANCE, AllowanceSpent
from wherry.api.cel.checker import Checker
from wherry.api.cel.compiler import Compiler
from wherry.api.cel.decoding import decode
from wherry.api.cel.errors import CompileError, CostError, EvalError
from wherry.api.cel.estimation import estimate
from wherry.api.cel.parser import parse
from wherry.api.cel.runtime import Frame
from wherry.api.cel.syntax import Call, Constant, ListLiteral, MapLiteral, Node
from wherry.api.cel.types import Type

CALL_LIMIT = 1_000_000
OBJECT_BUDGET = 10_000_000
_CONVERSIONS = ("bool", "bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint")


@dataclass(slots=True)
class Budget:
    """A cost that several evaluations share. `remaining` is negative once one of them has overdrawn it."""

    remaining: int = OBJECT_BUDGET


@dataclass(frozen=True)
class Environment:
    """The variables that expressions may use. A name may contain dots. For a CRD's rules, declare `self` first."""

    variables: Mapping[str, Type]
    bind: bool = False  # Whether `cel.bind` exists, as it does in device selectors.
    patch_types: bool = False  # Whether `Object` and `JSONPatch` exist, as they do in a policy's mutations.

    def compile(self, source: str, returns: Type | None = None) -> "Program":
        """Compile an expression. Raises CompileError, also if its type is not exactly `returns` (dyn is not)."""
        checker = Checker(source, self.variables, self.patch_types)
        root = checker.check(parse(source, bind=self.bind))
        if returns is not None and root.type != returns:
            raise CompileError(f"the expression must evaluate to {returns}, not {root.type}", source, 0)
        _try_constant_conversions(source, root)
        return Program(source, root, self.variables, frozenset(checker.used), checker.too_new)


def _try_constant_conversions(source: str, node: Node) -> bool:
    """Kubernetes converts constants as it compiles, and refuses what fails. Returns whether the node is a constant."""
    are_constant = [_try_constant_conversions(source, child) for child in node.children()]
    is_conversion = isinstance(node, Call) and node.function in _CONVERSIONS
    if not all(are_constant) or not (is_conversion or isinstance(node, Constant | ListLiteral | MapLiteral)):
        return False
    if is_conversion:
        try:
            Compiler([]).branch(node)(Frame([], CALL_LIMIT))
        except EvalError as error:
            raise CompileError(str(error), source, node.at) from None
    return True


class Program:
    """A compiled expression. `variables` names the declared variables that it mentions."""

    def __init__(
        self,
        source: str,
        root: Node,
        declared: Mapping[str, Type],
        variables: frozenset[str],
        error_before_35: CompileError | None,
    ) -> None:
        self.source = source
        self.result_type = root.type
        self.variables = variables
        # Kubernetes 1.34 runs the list extensions (sort, slice and so on), but refuses them in new expressions.
        self.error_before_35 = error_before_35
        self._root = root
        self._declared = dict(declared)
        self._inputs = {name: declared[name] for name in sorted(variables)}
        compiler = Compiler(list(self._inputs))
        self._run = compiler.branch(root)
        self._scratch = [None] * (compiler.slot_count - len(variables))

    @cached_property
    def estimated_cost(self) -> int:
        """The cost of one evaluation on the largest input, as Kubernetes reckons it. At most 2**64 - 1."""
        return estimate(self._root, self._declared)

    def evaluate(self, values: Mapping[str, object], budget: Budget | None = None, limit: int = CALL_LIMIT) -> Any:
        """Run the program and charge the budget. Raises EvalError, or CostError past `limit` or the budget.

        Past an allowance it raises AllowanceSpent, and charges the budget nothing.
        """
        try:
            slots = [decode(values[name], declared) for name, declared in self._inputs.items()]
        except KeyError as missing:
            raise EvalError(f"no value was given for the variable {missing}") from None
        limit = min(limit, max(budget.remaining, 0)) if budget else limit
        allowance = ALLOWANCE.get()
        frame = Frame(slots + self._scratch, min(limit, allowance.remaining) if allowance else limit)
        try:
            return self._run(frame)
        except RecursionError:
            raise EvalError("the data or the variables nest too deeply") from None
        finally:
            if allowance:
                allowance.remaining -= frame.spent
                if allowance.remaining < 0:
                    raise AllowanceSpent
            if budget:
                # A refused call was never made, so it takes no more than it was allowed.
                budget.remaining -= min(frame.spent, frame.limit + 1)
                if budget.remaining < 0:
                    raise CostError("the cost budget that the expressions share has run out")
            frame.charge(0)
