"""What the kinds of admission policies and of their bindings have in common."""

from collections.abc import Callable
from typing import Any

from wherry.api.types.objects import T
from wherry.kinds.defaulting import defaults_for
from wherry.kinds.kind import Kind
from wherry.kinds.status import spec_of


def policy_kind(of: type[T], default_spec: Callable[[Any], Any], **own: Any) -> Kind[T]:
    return Kind(
        of,
        categories=("api-extensions",),
        default=defaults_for(of, spec=default_spec),
        generation=spec_of,
        update_needs_version=True,
        **own,
    )
