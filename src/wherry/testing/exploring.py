"""Explores a test that has `@pytest.mark.wherry(explore=True)`.

Each run is a whole test, with its fixtures set up anew, since one of those may start the operator.
"""

from collections.abc import Generator, Mapping
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from wherry.exploration.explore import OPTIONS, options_of
from wherry.exploration.explorer import Explorer
from wherry.exploration.report import Report
from wherry.plans.player import Player


class _Errors:
    """A plugin that keeps the exceptions of a run, of which pytest's reports hold only text."""

    def __init__(self) -> None:
        self.raised: list[BaseException] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: "pytest.CallInfo[None]") -> Generator[None, object, object]:
        if call.excinfo:
            self.raised.append(call.excinfo.value)
        return (yield)


def explore(item: pytest.Item, arguments: Mapping[str, Any], players: "pytest.StashKey[Player]") -> Report:
    """Explore a test. Its fixture finds each run's player in the item's stash."""
    errors = _Errors()

    def play(player: Player) -> None:
        item.stash[players] = player
        errors.raised.clear()
        try:
            # With its parent as the next item, only the test's own fixtures are torn down.
            runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]
        finally:
            del item.stash[players]
            item._report_sections.clear()
        if errors.raised:
            raise errors.raised[0]

    options = options_of(**{name: value for name, value in arguments.items() if name in OPTIONS})
    item.config.pluginmanager.register(errors)
    try:
        return Explorer(play, options, lambda plan: f"@pytest.mark.wherry(plan={plan!r})").explore()
    finally:
        item.config.pluginmanager.unregister(errors)
