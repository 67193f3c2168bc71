"""Serves `/healthz`, `/livez` and `/readyz`."""

from aiohttp import web

from wherry.server.http import replies
from wherry.store.journals import JournalError
from wherry.store.store import Store
from wherry.wire.scraping import HealthResults


class HealthChecks:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.results = HealthResults()

    async def run(self, page: str) -> dict[str, bool]:
        """Return whether each check passes."""
        passed = {"ping": True, "etcd": True}  # The store goes by the name that probes know.
        try:
            await self._store.barrier()
        except JournalError:
            passed["etcd"] = False
        self.results.note(page, passed)
        return passed

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        name, _, only = http.path.strip("/").partition("/")
        passed = await self.run(name)
        if only and only not in passed:
            return replies.text("404 page not found\n", 404)
        checks = [only] if only else [check for check in passed if check not in http.query.getall("exclude", ())]
        report = "".join(f"[+]{check} ok\n" if passed[check] else f"[-]{check} failed\n" for check in checks)
        if not all(passed[check] for check in checks):
            return replies.text(f"{report}{name} check failed\n", 500)
        return replies.text(f"{report}{name} check passed\n" if "verbose" in http.query else "ok")
