"""All the functions of one cluster."""

from typing import TYPE_CHECKING

from wherry.extensions.admission import FunctionAdmission
from wherry.extensions.controllers import FunctionControllers
from wherry.extensions.runner import FunctionRunner
from wherry.extensions.scheduling import FunctionExtender
from wherry.extensions.simulation.metrics import SimulatedMetrics
from wherry.extensions.simulation.programs import Programs
from wherry.server.api import ApiServer

if TYPE_CHECKING:
    from wherry.extensions.simulation.process import Process


class Functions:
    def __init__(self, server: ApiServer, *, is_repeatable: bool, serves_metrics: bool) -> None:
        self.runner = runner = FunctionRunner(server, is_repeatable=is_repeatable)
        self.admission = FunctionAdmission(server, runner)
        self.controllers = FunctionControllers(server.registry, runner)
        self.scheduling = FunctionExtender(runner)
        self.programs: Programs[Process] = Programs(runner, lambda: self.usage.reported())
        self.usage: SimulatedMetrics = SimulatedMetrics(server, self.programs.processes, is_wanted=serves_metrics)
