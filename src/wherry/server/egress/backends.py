"""The servers that the settings name to authenticate, to authorize, or to keep the audit log."""

from collections import OrderedDict
from datetime import datetime, timedelta

from wherry.api.codecs import json
from wherry.api.values import Json
from wherry.clock import RealClock
from wherry.pki.kubeconfig import Kubeconfig
from wherry.server.egress.outbound import Outbound

_SECONDS = 10
_MOST_ANSWERS = 4096


class Backend:
    def __init__(self, outbound: Outbound, config: Kubeconfig, cache_seconds: int = 0) -> None:
        self._outbound = outbound
        self._config = config
        self._tls = config.tls()
        self._cache_life = timedelta(seconds=cache_seconds)
        self._answers: OrderedDict[bytes, tuple[datetime, Json]] = OrderedDict()

    async def post(self, body: bytes) -> bytes:
        """Send a body and return the reply. Raises a 503."""
        config = self._config
        return await self._outbound.fetch(config.server, self._tls, _SECONDS, body, config.server_name, config.token)

    async def ask(self, review: object) -> Json:
        """Send a review and return the answer. Answers are cached for a while, and failures are not."""
        question, now = json.encode(review), RealClock().now()
        if (known := self._answers.get(question)) and known[0] > now:
            return known[1]
        answer = json.parse(await self.post(question))
        self._answers[question] = now + self._cache_life, answer
        if len(self._answers) > _MOST_ANSWERS:
            self._answers.popitem(last=False)
        return answer
