"""The state of one evaluation."""

from collections.abc import Callable
from typing import Any

from wherry.api.cel.errors import CostError


class Frame:
    __slots__ = ("limit", "slots", "spent")

    def __init__(self, slots: list[Any], limit: int) -> None:
        self.slots = slots  # The declared variables that are used, then one for each variable of each macro.
        self.limit = limit
        self.spent = 0

    def charge(self, cost: int) -> None:
        self.spent += cost
        if self.spent > self.limit:
            raise CostError(f"the expression exceeded its cost limit of {self.limit}")


Step = Callable[[Frame], Any]
