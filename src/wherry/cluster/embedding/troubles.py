"""What is amiss in a cluster, for the report of a failed test."""

from wherry.api.types.core import Event
from wherry.cluster.functions.subjects import describe
from wherry.cluster.running import Running

_MOST_WARNINGS = 30


async def report(running: Running) -> str:
    """It does not settle first: that may be what has failed."""
    warnings = [event for event in running.server.catalog.peek_all(Event) if event.type == "Warning"]
    warnings.sort(key=lambda event: int(event.metadata.resource_version))
    lines = [f"The last {_MOST_WARNINGS} of {len(warnings)} warnings:" if warnings[_MOST_WARNINGS:] else "Warnings:"]
    for event in warnings[-_MOST_WARNINGS:]:
        about, times = event.involved_object, f" ({event.count} times)" * (event.count > 1)
        lines.append(f"  {describe(about.kind, about.namespace, about.name)}: {event.reason}{times}: {event.message}")
    return "\n".join(lines) if warnings else "No warnings."
