"""Runs `why` from outside a cluster, with the cluster's logs and by its clock."""

from datetime import datetime
from functools import partial
from typing import NamedTuple

from wherry.api.types.authentication import SelfSubjectReview
from wherry.api.types.objects import Object, Of
from wherry.client.base import Client, ignoring
from wherry.client.remote import RemoteClient
from wherry.clock import RealClock
from wherry.explain import why as asking
from wherry.explain.explanation import Explanation

_LOG_LINES = 20


class WhoAmI(NamedTuple):
    user: str
    now: datetime


async def who_am_i(client: Client) -> WhoAmI:
    """Return the caller's name and the server's time, which may be virtual. The review stores nothing."""
    with ignoring("Forbidden", "NotFound"):
        review = await client.create(SelfSubjectReview())
        return WhoAmI(review.status.user_info.username, review.metadata.creation_timestamp or RealClock().now())
    return WhoAmI("", RealClock().now())


async def why(client: RemoteClient, resource: Of[Object], name: str, namespace: str) -> Explanation:
    now = (await who_am_i(client)).now
    return await asking.why(client, resource, name, namespace, now, partial(client.log, lines=_LOG_LINES))
