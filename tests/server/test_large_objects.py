"""The work on a large object runs in a thread, and gives the same answers."""

import asyncio
import threading

from tests.builders import config_map
from wherry.server.rest import preparation

PATH = "/api/v1/namespaces/default/configmaps"
LARGE = {f"key-{number}": "x" * 100 for number in range(400)}
MERGE = {"Content-Type": "application/merge-patch+json"}


async def test_others_are_served_meanwhile_and_a_write_that_keeps_losing_to_them_gets_through(api, monkeypatch):
    await api.call("POST", PATH, config_map("large", LARGE))
    await api.call("POST", PATH, config_map("faulty", LARGE | {"no spaces": ""}), expect=422)
    loop, validate, rivals = asyncio.get_running_loop(), preparation.validate_update, []

    async def write_first():
        storage = api.running.server.registry.find("", "v1", "configmaps")
        rivals.append(label := f"rival-{len(rivals)}")

        def labelled(obj):
            return obj.with_metadata(labels={**obj.metadata.labels, label: ""})

        await api.running.server.pipeline.amend(storage, ("default", "large"), labelled)

    def validate_late(*arguments):
        if threading.current_thread() is not threading.main_thread():
            asyncio.run_coroutine_threadsafe(write_first(), loop).result()
        validate(*arguments)

    monkeypatch.setattr(preparation, "validate_update", validate_late)
    patched = await api.call("PATCH", f"{PATH}/large", {"data": {"more": ""}}, headers=MERGE)

    assert patched["data"] == LARGE | {"more": ""}
    assert list(patched["metadata"]["labels"]) == rivals == ["rival-0", "rival-1", "rival-2"]
