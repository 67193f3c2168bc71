"""`Answer`: what a change would do."""

from dataclasses import dataclass, field
from typing import Any, Literal

from wherry.whatif import rendering
from wherry.whatif.findings import Finding, NodeLoad, NotModelled

Verdict = Literal["safe", "worse", "unknown"]


@dataclass(frozen=True, repr=False)
class Answer:
    """What a change would do. Print it, or take its `to_dict()` or `to_markdown()`."""

    verdict: Verdict
    """`worse` if a finding is harmful. Otherwise `unknown` if something that is not modelled bears on the change."""
    findings: list[Finding]
    """The worst first."""
    not_modelled: list[NotModelled]
    nodes: list[NodeLoad] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Return what `wherry what-if --output json` prints."""
        return {
            "verdict": self.verdict,
            "findings": [each.to_dict() for each in self.findings],
            "notModelled": [each.to_dict() for each in self.not_modelled],
            "nodes": [each.to_dict() for each in self.nodes],
        }

    def to_markdown(self) -> str:
        """Return the text for a comment on a pull request."""
        return rendering.markdown(self.verdict, self.findings, self.not_modelled, self.nodes)

    def __str__(self) -> str:
        return rendering.text(self.verdict, self.findings, self.not_modelled, self.nodes)

    def __repr__(self) -> str:
        return f"<Answer: {self.verdict}, with {len(self.findings)} findings>"
