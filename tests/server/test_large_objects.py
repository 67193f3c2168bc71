"""The work on a large object runs in a thread, and gives the same answers."""

import asyncio
import threading

from tests.builders import config_map, definition, widget
from tests.server.test_extension import WIDGETS, backend, converted_by, converting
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


async def test_a_small_objects_rule_goes_to_a_thread_only_if_it_is_costly(api, monkeypatch):
    numbers = {"type": "array", "items": {"type": "integer"}, "maxItems": 100}
    numbers["x-kubernetes-validations"] = [{"rule": "self.all(a, self.all(b, a + b < 150))"}]
    await api.apply(definition(numbers))
    validate, on_the_loop = preparation.validate_create, []

    def noting(new, *arguments):
        on_the_loop.extend([threading.current_thread() is threading.main_thread()] * (new.kind == "Widget"))
        validate(new, *arguments)

    monkeypatch.setattr(preparation, "validate_create", noting)
    await api.call("POST", WIDGETS.format("v1"), widget("cheap", [1, 2]))
    await api.call("POST", WIDGETS.format("v1"), widget("costly", list(range(70))))
    refusal = await api.call("POST", WIDGETS.format("v1"), widget("wrong", [*range(70), 75]), expect=422)

    assert "failed rule" in refusal["message"]
    assert on_the_loop == [True, True, False, True, False]


async def test_a_large_objects_merge_calls_its_conversion_webhook_from_the_thread(api):
    path, apply = (
        WIDGETS.format("v2") + "/w?fieldManager=me&force=true",
        {"Content-Type": "application/apply-patch+yaml"},
    )
    async with backend(converting()) as server:
        await api.apply(converted_by(server), widget("w", {"m": 1}, annotations=LARGE))
        applied = await api.call("PATCH", path, widget("w", {"cm": 300}, "v2"), headers=apply)
        assert (applied["spec"], applied["metadata"]["annotations"]) == ({"cm": 300}, LARGE)

    # The stored version needs no conversion to be read, but the other version's manager does.
    refusal = await api.call("PATCH", path.replace("v2", "v1"), widget("w", {"m": 4}), headers=apply, expect=500)
    assert "conversion webhook" in refusal["message"]
