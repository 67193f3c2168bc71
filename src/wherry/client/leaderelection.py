"""Elects, through a Lease, the one process of several that does the work."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from wherry.api.errors import ApiError
from wherry.api.types.coordination import Lease, LeaseSpec
from wherry.api.types.meta import ObjectMeta
from wherry.api.values import MicroTime
from wherry.client.base import Client
from wherry.tasks import Signal, Tasks

log = logging.getLogger(__name__)
_LEASE_SECONDS = 15
_TERM_SECONDS = 10  # A leader that cannot renew stops this soon, well before another may begin.
_RETRY_SECONDS = 2


class LeaderElector:
    """Calls `lead` at the start of each term, with tasks that are stopped at its end.

    Until the API server answers, nobody is elected, so nothing starts against a server that is not there yet.
    """

    def __init__(self, client: Client, tasks: Tasks, name: str, identity: str, lead: Callable[[Tasks], object]) -> None:
        tasks = tasks.scope()
        self._client, self._tasks, self._identity, self._lead = client, tasks, identity, lead
        self._metadata = ObjectMeta(name=name, namespace="kube-system")
        self._seen: tuple[LeaseSpec, datetime] | None = None  # Expiry goes by our clock, not by the holder's.
        self._renewed = Signal(tasks)
        tasks.spawn(self._campaign(), f"election of {name}")
        tasks.spawn(self._run_terms(), f"terms of {name}")

    async def resign(self) -> None:
        """Stop for good, and release the Lease so that the others need not wait for it to expire."""
        await self._tasks.stop()
        lease = await self._client.find(Lease, self._metadata.name, self._metadata.namespace)
        if lease and lease.spec.holder_identity == self._identity:
            await self._client.update(lease.replace(spec=lease.spec.replace(holder_identity="")))

    async def _campaign(self) -> None:
        while True:
            began = self._tasks.clock.now()
            try:
                is_ours = await self._claim(began)
                took = (self._tasks.clock.now() - began).total_seconds()
                if is_ours and took < _LEASE_SECONDS - _TERM_SECONDS:  # A slow reply says nothing about the present.
                    self._renewed.set()
            except ApiError as error:
                log.info("cannot claim the lease %s: %s", self._metadata.name, error)
            await self._tasks.sleep(_RETRY_SECONDS)

    async def _run_terms(self) -> None:
        while await self._renewed.wait():
            term = self._tasks.scope()
            self._lead(term)
            while await self._renewed.wait(_TERM_SECONDS):
                pass
            log.warning("%s no longer leads %s", self._identity, self._metadata.name)
            await term.stop()

    async def _claim(self, now: datetime) -> bool:
        moment = MicroTime.of(now)
        ours = LeaseSpec(
            holder_identity=self._identity,
            lease_duration_seconds=_LEASE_SECONDS,
            acquire_time=moment,
            renew_time=moment,
        )
        lease = await self._client.find(Lease, self._metadata.name, self._metadata.namespace)
        if not lease:
            await self._client.create(Lease(metadata=self._metadata, spec=ours.replace(lease_transitions=0)))
            return True
        spec = lease.spec
        if not self._seen or self._seen[0] != spec:
            self._seen = spec, now
        if spec.holder_identity == self._identity:
            ours = spec.replace(renew_time=moment)
        elif spec.holder_identity and now < self._seen[1] + timedelta(seconds=spec.lease_duration_seconds or 0):
            return False
        else:
            ours = ours.replace(lease_transitions=(spec.lease_transitions or 0) + 1)
        await self._client.update(lease.replace(spec=ours))
        return True
