"""All the functions of one cluster."""

from wherry.cluster.functions.admission import Admission
from wherry.cluster.functions.calling import Caller
from wherry.cluster.functions.controllers import Controllers
from wherry.cluster.functions.programs import Programs
from wherry.cluster.functions.scheduling import Scheduling
from wherry.cluster.functions.usage import Usage
from wherry.server.api import ApiServer


class Functions:
    def __init__(self, server: ApiServer, *, is_repeatable: bool, serves_metrics: bool) -> None:
        self.caller = caller = Caller(server, is_repeatable=is_repeatable)
        self.admission = Admission(server, caller)
        self.controllers = Controllers(server.catalog, caller)
        self.scheduling = Scheduling(caller)
        self.programs = Programs(caller, lambda: self.usage.reported())
        self.usage: Usage = Usage(server, self.programs.processes, is_wanted=serves_metrics)
