"""Remembers the resolvers' answers for as long as they allow, and half a minute at most."""

from collections import OrderedDict
from collections.abc import Sequence
from datetime import datetime

from dns.rcode import Rcode
from dns.rdatatype import RdataType
from dns.rdtypes.ANY.SOA import SOA

from wherry.network.dns.messages import DnsAnswer, DnsQuestion, ResourceRecord

_LONGEST = 30
_LARGEST_ANSWER = 4096  # In bytes, roughly.


def _records(answer: DnsAnswer) -> list[ResourceRecord]:
    return [*answer.records, *answer.authority, *answer.additional]


def _lifetime(question: DnsQuestion, answer: DnsAnswer) -> int:
    """Return how long an answer may be cached.

    That a name or a type is missing holds for as long as the SOA says, and without one not at all (RFC 2308).
    """
    negative = [record.data.minimum for record in answer.authority if isinstance(record.data, SOA)]
    is_positive = any(question.type in (record.data.rdtype, RdataType.ANY) for record in answer.records)
    if answer.code not in (Rcode.NOERROR, Rcode.NXDOMAIN) or not (is_positive or negative):
        return 0
    return min(_LONGEST, *negative, *(record.ttl for record in _records(answer)))


def _lasting(answer: DnsAnswer, seconds: int) -> DnsAnswer:
    def section(records: Sequence[ResourceRecord]) -> list[ResourceRecord]:
        return [record._replace(ttl=seconds) for record in records]

    return DnsAnswer(answer.code, section(answer.records), section(answer.authority), section(answer.additional))


class Cache:
    def __init__(self, capacity: int = 4096) -> None:
        self._capacity = capacity
        # The last used is last.
        self._entries: OrderedDict[DnsQuestion, tuple[datetime, int, DnsAnswer]] = OrderedDict()

    def get(self, question: DnsQuestion, now: datetime) -> DnsAnswer | None:
        if entry := self._entries.pop(question, None):
            since, lifetime, answer = entry
            if 0 <= (age := (now - since).total_seconds()) < lifetime:
                self._entries[question] = entry
                return _lasting(answer, lifetime - int(age))
        return None

    def put(self, question: DnsQuestion, answer: DnsAnswer, now: datetime) -> None:
        size = sum(len(record.data.to_wire() or b"") + 32 for record in _records(answer))
        if size <= _LARGEST_ANSWER and (lifetime := _lifetime(question, answer)):
            self._entries[question] = now, lifetime, answer
            if len(self._entries) > self._capacity:
                self._entries.popitem(last=False)
