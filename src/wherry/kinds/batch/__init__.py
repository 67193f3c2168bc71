"""The `batch` group: workloads that run to an end."""

from typing import Any

from wherry.kinds.batch import cronjob, job
from wherry.kinds.kind import Kind

KINDS: tuple[Kind[Any], ...] = (cronjob.KIND, job.KIND)
