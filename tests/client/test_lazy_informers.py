"""A shared informer in the server's process asks for nothing until its resource has an object, and misses nothing."""

import weakref
from contextvars import ContextVar

import pytest

from wherry.api.types.core import LimitRange
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import resource_of
from wherry.client.context import Context, Informers

FIRST = LimitRange(metadata=ObjectMeta(name="first", namespace="default"))


@pytest.fixture
async def context(api):
    running = api.running
    informers = Informers(running.client, running.tasks.scope())
    return Context(running.client, informers, informers.tasks, running.server.ids, running.server.level)


async def test_it_opens_its_watch_at_the_first_object(api, context):
    def watched():
        return [call.request.resource.plural for call in api.running.server.faults.watches.values()]

    informer = context.informers[LimitRange]
    await context.tasks.settle()
    assert informer.is_synced
    assert "limitranges" not in watched()

    await api.running.client.create(FIRST)
    await context.tasks.settle()
    assert [each.key for each in informer] == [FIRST.key]
    assert "limitranges" in watched()


async def test_it_sees_each_of_the_first_changes_in_order(api, context):
    seen = []
    context.informers[LimitRange].on_change(lambda old, new: seen.append(((new or old).metadata.name, bool(new))))
    await context.tasks.settle()

    await context.client.create(FIRST)
    await context.client.create(FIRST.with_metadata(name="earlier-by-name"))
    await context.client.delete(FIRST)
    await context.tasks.settle()

    assert seen == [("first", True), ("earlier-by-name", True), ("first", False)]


async def test_it_catches_up_with_the_first_write_of_its_own_component(context):
    informer = context.informers[LimitRange]
    await informer.synced()

    await context.client.create(FIRST)
    await informer.caught_up()

    assert [each.key for each in informer] == [FIRST.key]


async def test_it_runs_its_handlers_without_the_variables_of_the_first_writer(context):
    writer, seen = ContextVar("writer", default=""), []
    context.informers[LimitRange].on_change(lambda *_: seen.append(writer.get()))

    writer.set("a user's function")
    await context.client.create(FIRST)
    await context.tasks.settle()

    assert seen == [""]


@pytest.mark.parametrize("stop", [lambda each: each.tasks.stop(), lambda each: each.drop(resource_of(LimitRange))])
async def test_nothing_keeps_one_that_is_stopped_before_the_first_object(context, stop):
    informer = weakref.ref(context.informers[LimitRange])

    await stop(context.informers)
    context.informers._running.clear()

    assert informer() is None
