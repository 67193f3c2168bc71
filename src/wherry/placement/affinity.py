"""Matches nodes against node selectors and node affinity."""

from collections.abc import Iterable, Mapping
from typing import cast

from wherry.api.selectors import Operator, Requirement
from wherry.api.types.core import Node, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PodSpec


def _all_hold(expressions: Iterable[NodeSelectorRequirement], values: Mapping[str, str]) -> bool:
    return all(Requirement(e.key, cast(Operator, e.operator), e.values).allows(values.get(e.key)) for e in expressions)


def term_matches(term: NodeSelectorTerm, node: Node) -> bool:
    """Return whether the node matches a term. An empty term matches no node."""
    return (
        bool(term.match_expressions or term.match_fields)
        and _all_hold(term.match_expressions, node.metadata.labels)
        and _all_hold(term.match_fields, {"metadata.name": node.metadata.name})
    )


def selector_matches(selector: NodeSelector | None, node: Node) -> bool:
    """Return whether the node matches any term of a selector. An absent selector matches every node."""
    return selector is None or any(term_matches(term, node) for term in selector.node_selector_terms)


def admits(spec: PodSpec, node: Node) -> bool:
    """Return whether the node matches the pod's node selector and its required node affinity."""
    affinity = spec.affinity and spec.affinity.node_affinity
    required = affinity.required_during_scheduling_ignored_during_execution if affinity else None
    return spec.node_selector.items() <= node.metadata.labels.items() and selector_matches(required, node)
