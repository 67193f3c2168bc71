"""How many examples a randomized test draws. `scripts/test --fast` asks for a quarter, and CI always has all."""

import os

STRIDE = 4 if os.environ.get("FEWER_EXAMPLES") else 1


def examples(count):
    return -(-count // STRIDE)
