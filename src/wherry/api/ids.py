"""A cluster's source of names and UIDs. Keys and tokens never come from here."""

import hashlib
import random
import uuid
from datetime import datetime

# No vowels, and no digit that looks like one, so that no name spells a word.
_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
SUFFIX_LENGTH = 5


class IdGenerator(random.Random):
    """Generates names and UIDs. With a seed, it gives the same ones in every run."""

    _last_stamp = 0

    def stamp(self, now: datetime) -> int:
        """Return the nanoseconds since 1970, increased if needed so that no value repeats."""
        self._last_stamp = max(self._last_stamp + 1, round(now.timestamp() * 10**6) * 1000)
        return self._last_stamp

    def uid(self) -> str:
        return str(uuid.UUID(int=self.getrandbits(128), version=4))

    def name(self, prefix: str) -> str:
        """Add a random suffix to a prefix, which is cut so that the name fits in a DNS label."""
        return prefix[: 63 - SUFFIX_LENGTH] + "".join(self.choices(_ALPHABET, k=SUFFIX_LENGTH))


def fingerprint(content: bytes) -> str:
    """Hash `content` to ten characters that are fit for a name."""
    return "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in hashlib.sha256(content).digest()[:10])
