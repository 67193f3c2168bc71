"""Writes an answer for a terminal, on one screen, or for a comment on a pull request."""

import re
from collections.abc import Iterator, Sequence

from wherry.explain.text import counted, one_line
from wherry.whatif.findings import Finding, NodeLoad, NotModelled

_EXPLAINED, _SHOWN, _SHOWN_GAPS, _SHOWN_NODES, _WHY_LINES = 3, 10, 4, 3, 4
_SHOWN_IN_A_COMMENT, _LONGEST_IN_A_COMMENT = 30, 600  # A comment may have 65,536 characters.
_ASSUMPTION = "Every new container is taken to start and become ready."


def _headline(verdict: str, findings: Sequence[Finding]) -> str:
    if verdict == "worse":
        return f"Something gets worse: {counted(sum(each.harmful for each in findings), 'harmful finding')}."
    return "Nothing gets worse." if verdict == "safe" else "It cannot be told whether something gets worse."


def _most_changed(nodes: Sequence[NodeLoad]) -> list[NodeLoad]:
    def change(node: NodeLoad) -> tuple[float, int]:
        return max(abs(after - before) for before, after in (node.cpu, node.memory)), abs(node.pods[1] - node.pods[0])

    return sorted((node for node in nodes if any(change(node))), key=change, reverse=True)


def _loads(node: NodeLoad) -> list[str]:
    shares = [f"{before:.0%} -> {after:.0%}" for before, after in (node.cpu, node.memory)]
    return [*shares, f"{node.pods[0]} -> {node.pods[1]}"]


def _more(items: Sequence[object], shown: int) -> list[str]:
    return [f"And {len(items) - shown} more, which the output in JSON has."] if len(items) > shown else []


def _gap(gap: NotModelled) -> str:
    return one_line(gap.summary) + " That bears on this change." * gap.bears_on_change


def text(verdict: str, findings: Sequence[Finding], gaps: Sequence[NotModelled], nodes: Sequence[NodeLoad]) -> str:
    changed = _most_changed(nodes)
    loads = ["{}: CPU {}, memory {}, pods {}".format(node.name, *_loads(node)) for node in changed[:_SHOWN_NODES]]
    unknowns = [*map(_gap, gaps[:_SHOWN_GAPS]), *_more(gaps, _SHOWN_GAPS)]
    parts = (
        [_headline(verdict, findings)],
        [*_finding_lines(findings), *_more(findings, _SHOWN)],
        _section("Requests on the nodes:", [*loads, *_more(changed, _SHOWN_NODES)]),
        _section("Not modelled:", unknowns),
        [_ASSUMPTION] * any(each.reason.startswith("Pods") for each in findings),
    )
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _section(title: str, lines: Sequence[str]) -> list[str]:
    return [title, *(f"  {line}" for line in lines)] if lines else []


def _finding_lines(findings: Sequence[Finding]) -> Iterator[str]:
    for number, each in enumerate(findings[:_SHOWN]):
        yield f"{'!' if each.harmful else '-'} {each.summary}"
        if each.harmful and number < _EXPLAINED:
            yield from (f"    {line}" for line in each.why.splitlines()[:_WHY_LINES])


def _code(words: str) -> str:
    """Make a code span, in which nothing is a link, a mention, an emoji or HTML."""
    words = one_line(words)[:_LONGEST_IN_A_COMMENT]
    fence = "`" * (max(map(len, re.findall("`+", words)), default=0) + 1)
    return f"{fence} {words} {fence}"


def markdown(verdict: str, findings: Sequence[Finding], gaps: Sequence[NotModelled], nodes: Sequence[NodeLoad]) -> str:
    items = []
    for each in findings[:_SHOWN_IN_A_COMMENT]:
        items.append(f"- {f'**{each.reason}**' if each.harmful else each.reason}: {_code(each.summary)}")
        items.append(f"  - {_code(' '.join(line.strip() for line in each.why.splitlines()))}")
    changed = _most_changed(nodes)
    rows = [f"| {' | '.join((_code(node.name.replace('|', '')), *_loads(node)))} |" for node in changed[:_SHOWN]]
    unknowns = [f"- {_code(_gap(gap))}" for gap in gaps[:_SHOWN_IN_A_COMMENT]]
    parts = (
        [f"### {_headline(verdict, findings)}"],
        items,
        _more(findings, _SHOWN_IN_A_COMMENT),
        rows and ["| Node | CPU | Memory | Pods |", "| --- | --- | --- | --- |", *rows],
        _more(changed, _SHOWN),
        unknowns and ["#### Not modelled", "", *unknowns],
        _more(gaps, _SHOWN_IN_A_COMMENT),
        [_ASSUMPTION],
    )
    return "\n\n".join("\n".join(lines) for lines in parts if lines)
