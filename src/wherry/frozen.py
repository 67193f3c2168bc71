"""The base of wherry's own immutable values.

To a type checker it is a frozen dataclass. When run it is a msgspec struct: each start defines a hundred such classes,
and each request makes a dozen such values, and a dataclass takes several times as long for both.
Unlike a dataclass, the class has no attribute that holds a field's default.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataclasses import field, replace

    from typing_extensions import dataclass_transform

    @dataclass_transform(frozen_default=True, field_specifiers=(field,))
    class Frozen:
        def __init_subclass__(cls, *, kw_only: bool = False, order: bool = False) -> None: ...

else:
    import dataclasses

    from msgspec import Struct, field, structs

    class Frozen(Struct, frozen=True):
        pass

    def replace(value, /, **changes):
        """It takes a real dataclass too, since a type checker cannot tell the two apart."""
        return (structs if isinstance(value, Struct) else dataclasses).replace(value, **changes)


__all__ = ["Frozen", "field", "replace"]
