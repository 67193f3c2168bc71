"""What differs between Windows and other systems, for the parts of wherry that run everywhere.

Both modules offer the same names, but for what a `CAN_…` constant rules out.
What only real nodes need is in `wherry.host`, which is for Linux alone.
"""

import sys

if sys.platform == "win32":
    from wherry.system import windows as system
else:
    from wherry.system import posix as system

__all__ = ["system"]
