"""Bounds what an expression can cost, from the declared sizes of its variables.

The figures follow Kubernetes even where it is lenient, because they decide which CRDs are accepted.
"""

from collections.abc import Mapping, Sequence
from functools import reduce

from wherry.api.cel import syntax, types
from wherry.api.cel.costs import UNBOUNDED, SizeRange, either, scan
from wherry.api.cel.syntax import Call, Node
from wherry.api.cel.types import Type
from wherry.api.cel.values import size_of
from wherry.frozen import replace

_UNIT_SIZED = frozenset({"bool", "int", "uint", "double", types.TIMESTAMP.name, types.DURATION.name})
_CHEAP_TO_COMPARE = (types.QUANTITY, types.SEMVER, types.IP, types.CIDR, types.FORMAT)


def estimate(root: Node, variables: Mapping[str, Type]) -> int:
    scope = {name: SizeRange.of(declared) for name, declared in variables.items()}
    cost, _ = _Estimator(scope, next(iter(scope.values()), SizeRange())).visit(root)
    return min(cost, UNBOUNDED)


def _by_type(found: Type) -> SizeRange:
    if found.name == "optional_type":
        return _by_type(found.params[0])
    return SizeRange(1 if found.name in _UNIT_SIZED else UNBOUNDED)


def _widest(extents: Sequence[SizeRange]) -> SizeRange:
    return reduce(SizeRange.__or__, extents, SizeRange(0))


class _Estimator:
    def __init__(self, scope: Mapping[str, SizeRange], subject: SizeRange) -> None:
        self.scope = scope
        # Kubernetes takes the items of a computed list, such as a split string, to be as large as the first variable.
        self.subject = subject

    def visit(self, node: Node) -> tuple[int, SizeRange]:
        match node:
            case syntax.Constant(value=Type()):
                return 1, self.subject
            case syntax.Constant():
                return 0, SizeRange(size_of(node.value), constant=node.value)
            case syntax.Name():
                return 1, self.scope[node.name]
            case syntax.Select():
                return self.select(node)
            case syntax.Loop():
                return self.loop(node)
            case syntax.Binding():
                return self.binding(node)
        parts = list(map(self.visit, node.children()))
        costs, extents = [cost for cost, _ in parts], [extent for _, extent in parts]
        match node:
            case syntax.Logic():
                return sum(costs), SizeRange(1)
            case syntax.Conditional():
                return costs[0] + max(costs[1:]), extents[1] | extents[2]
            case Call():
                cost, extent = self.call(node, extents)
                return sum(costs) + cost, extent
            case syntax.MapLiteral():
                count = len(node.keys)
                return sum(costs) + syntax.MAP_COST, SizeRange(count, item=_widest(extents[count:]))
        return sum(costs) + syntax.LIST_COST, SizeRange(len(parts), item=_widest(extents))

    def select(self, node: syntax.Select) -> tuple[int, SizeRange]:
        cost, owner = self.visit(node.operand)
        if isinstance(node, syntax.Has):
            return cost, SizeRange(1)
        if node.optional:
            return cost + 1, _by_type(node.type)
        if node.operand.type.fields is not None or node.operand.type.name == "map":
            cost += 1
        if owner.declared is None:
            return cost, self.subject
        field = (owner.declared.fields or {}).get(node.name)
        return cost, SizeRange.of(field.type) if field else replace(_by_type(node.type), declared=types.DYN)

    def call(self, node: Call, args: list[SizeRange]) -> tuple[int, SizeRange]:
        if node.function == "[]" and node.args[0].type.name != "optional_type":
            item = self.items(args[0], node.type)
            # Kubernetes looks for the fields of a computed list's item in the first variable.
            return 1, item if item.declared else replace(item, declared=self.subject.declared)
        if node.function == "==" and node.args[0].type == node.args[1].type in _CHEAP_TO_COMPARE:
            return 1, SizeRange(1)
        if node.function == "==" and node.args[0].type == types.URL:
            return scan(args[1].size), SizeRange(1)
        prices = [overload.price for overload in node.overloads]
        result = reduce(either, [price.result(*args) for price in prices if price.result], None)
        return max(price.estimate(*args) for price in prices), result or _by_type(node.type)

    def items(self, container: SizeRange, found: Type) -> SizeRange:
        if item := container.items():
            return item
        return replace(_by_type(found), declared=types.DYN) if container.declared else self.subject

    def within(self, names: Sequence[str], extents: Sequence[SizeRange]) -> "_Estimator":
        return _Estimator({**self.scope, **dict(zip(names, extents, strict=True))}, self.subject)

    def binding(self, node: syntax.Binding) -> tuple[int, SizeRange]:
        cost, source = self.visit(node.source)
        if node.macro == "bind":
            body_cost, extent = self.within(node.names, [source]).visit(node.body)
            return cost + syntax.LIST_COST + body_cost, extent
        body_cost, _ = self.within(node.names, [_by_type(node.source.type)]).visit(node.body)
        return 2 * cost + body_cost + syntax.LIST_COST + (3 if node.macro == "optMap" else 2), SizeRange()

    def loop(self, node: syntax.Loop) -> tuple[int, SizeRange]:
        cost, source = self.visit(node.source)
        over = node.source.type
        item = self.items(source, over.params[-1] if over.params else types.DYN) if source.declared else self.subject
        if over.name == "list":
            bound = [SizeRange(1), item][-len(node.names) :]
        else:
            bound = [self.keys(source), item][: len(node.names)]
        inner = self.within(node.names, bound)
        each, body = inner.visit(node.body)
        if node.condition:
            each += inner.visit(node.condition)[0]
        overhead = syntax.LOOP_OVERHEAD[node.macro]
        cost += overhead.once + overhead.allocation + source.size * (each + overhead.each)
        if node.macro == "sortBy":
            cost += 2 * source.size**2
        if node.type == types.BOOL:
            return cost, SizeRange(1)
        kept = {"map": body, "filter": bound[0]}.get(node.macro)
        return cost, SizeRange(source.size, item=kept and SizeRange(kept.size))

    def keys(self, source: SizeRange) -> SizeRange:
        if source.declared is None:
            return self.subject
        return SizeRange(source.declared.params[0].max_size or 0) if source.declared.name == "map" else SizeRange()
