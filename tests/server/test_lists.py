"""A long list is encoded piece by piece, and says the same in every encoding."""

import pytest

from tests.builders import config_map
from wherry.api.codecs import protobuf, yaml
from wherry.api.schema import schema_of
from wherry.api.types.core import ConfigMap

PATH = "/api/v1/namespaces/default/configmaps"
TEXTS = ("plain", "ends in blank lines\n\n\n", "...\n", "x" * 50_000)


async def read(api, media, labels):
    async with api.http.get(PATH, params={"labelSelector": labels}, headers={"Accept": media}) as response:
        return await response.read()


@pytest.mark.parametrize("count", [0, 60])
async def test_each_encoding_has_the_same_items(api, count):
    made = (config_map(f"c{number}", {"z": TEXTS[number % 4]}, labels={"a": "b"}) for number in range(count))
    await api.apply(*made, config_map("other"))
    expected = await api.call("GET", PATH, params={"labelSelector": "a=b"})
    assert len(expected["items"]) == count

    assert yaml.parse(await read(api, "application/yaml", "a=b"), yaml.refuse_duplicate) == expected
    for _ in range(2):  # The second is made of kept messages.
        _, kind, message = protobuf.unwrap(await read(api, "application/vnd.kubernetes.protobuf", "a=b"))
        items = [protobuf.read(raw, schema_of(ConfigMap)) for number, raw in protobuf.scan(message) if number == 2]
        assert (kind, items) == ("ConfigMapList", expected["items"])
