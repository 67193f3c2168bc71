"""Sums a cluster up, for `wherry status`."""

from collections.abc import Sequence
from typing import NamedTuple

from wherry.api import conditions
from wherry.api.pods import has_finished, is_ready
from wherry.api.types.core import Node, Pod
from wherry.client.base import Client
from wherry.explain import why
from wherry.explain.explanation import Explanation
from wherry.explain.remote import who_am_i


class Survey(NamedTuple):
    nodes: dict[str, bool]  # Whether each is ready.
    ready_pods: int
    pods: int  # Those that have finished do not count.
    problems: Sequence[Explanation]


async def survey(client: Client) -> Survey:
    """Raises ApiError."""
    nodes = (await client.list(Node)).items
    pods = [pod for pod in (await client.list(Pod)).items if not has_finished(pod)]
    readiness = {node.metadata.name: conditions.is_true(node.status.conditions, "Ready") for node in nodes}
    problems = await why.unhealthy(client, (await who_am_i(client)).now)
    return Survey(readiness, sum(map(is_ready, pods)), len(pods), problems)
