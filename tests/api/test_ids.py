import random
import uuid

from wherry.api.ids import IdGenerator


def test_a_uid_is_a_random_uuid():
    ids, bits = IdGenerator(1), random.Random(1)
    for _ in range(200):
        assert ids.uid() == str(uuid.UUID(int=bits.getrandbits(128), version=4))
