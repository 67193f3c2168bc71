"""The files of projected volumes, and the tokens among them."""

from datetime import UTC, datetime, timedelta

import pytest

from wherry.api.types.authentication import TokenRequestStatus
from wherry.api.types.core import Pod, ServiceAccountTokenProjection
from wherry.api.values import Time
from wherry.clock import VirtualClock
from wherry.kubelet.container.projection import File
from wherry.kubelet.container.tokens import Tokens
from wherry.kubelet.volumes.files import publish

START = datetime(2030, 1, 1, tzinfo=UTC)


def test_an_update_turns_one_link_and_leaves_nothing_behind(tmp_path):
    publish(tmp_path, {"old": File(b"1", 0o644), "a/b": File(b"2", 0o400)}, None)
    first = (tmp_path / "..data").readlink()
    publish(tmp_path, {"old": File(b"1", 0o644), "a/b": File(b"2", 0o400)}, None)
    assert (tmp_path / "..data").readlink() == first
    publish(tmp_path, {"a/b": File(b"3", 0o400)}, None)
    assert (tmp_path / "a/b").read_text() == "3"
    assert {entry.name for entry in tmp_path.iterdir()} == {"a", "..data", (tmp_path / "..data").readlink().name}


@pytest.mark.parametrize("path", ["../out", "a/../../out", "..data"])
def test_no_file_is_written_outside_its_volume(tmp_path, path):
    (tmp_path / "volume").mkdir()
    with pytest.raises(OSError, match="leads out"):
        publish(tmp_path / "volume", {path: File(b"", 0o644)}, None)


class Issuer:
    """Each token is the time of its issue."""

    def __init__(self, clock):
        self.clock = clock

    async def post(self, _account, _subresource, request):
        expiry = Time.of(self.clock.now() + timedelta(seconds=request.spec.expiration_seconds))
        return request.replace(
            status=TokenRequestStatus(token=f"{self.clock.now():%H:%M}", expiration_timestamp=expiry)
        )


async def test_a_token_is_renewed_after_four_fifths_of_its_life():
    clock, wanted = VirtualClock(START), ServiceAccountTokenProjection(path="token", expiration_seconds=3600)
    tokens, seen = Tokens(Issuer(clock), clock), []
    for minutes in (0, 47, 48):
        clock.step(START + timedelta(minutes=minutes))
        seen.append(await tokens.get(Pod(), wanted))
    assert seen == ["00:00", "00:00", "00:48"]
    assert tokens.next_renewal() == START + timedelta(minutes=96)
