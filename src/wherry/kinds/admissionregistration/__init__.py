"""The admissionregistration.k8s.io group: webhooks and policies that have a say in each write."""

from typing import Any

from wherry.kinds.admissionregistration import binding, policy, webhooks
from wherry.kinds.kind import Kind

KINDS: tuple[Kind[Any], ...] = (webhooks.MUTATING, policy.KIND, binding.KIND, webhooks.VALIDATING)
