"""Serves `/healthz`, `/livez` and `/readyz`."""

from aiohttp import web

from wherry.server.http import replies
from wherry.store.journals import JournalError
from wherry.store.store import Store


async def serve_health(store: Store, http: web.BaseRequest) -> web.StreamResponse:
    name, _, only = http.path.strip("/").partition("/")
    problems = {"ping": "", "etcd": ""}  # By check. The store goes by the name that probes know.
    try:
        await store.barrier()
    except JournalError as error:
        problems["etcd"] = str(error)
    if only and only not in problems:
        return replies.text("404 page not found\n", 404)
    checks = [only] if only else [check for check in problems if check not in http.query.getall("exclude", ())]
    report = "".join(f"[-]{check} failed\n" if problems[check] else f"[+]{check} ok\n" for check in checks)
    if any(problems[check] for check in checks):
        return replies.text(f"{report}{name} check failed\n", 500)
    return replies.text(f"{report}{name} check passed\n" if "verbose" in http.query else "ok")
