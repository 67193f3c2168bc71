"""Turns packets into queries and answers into packets, trusting nothing in them."""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import dns.exception
import dns.flags
import dns.message
import dns.rrset
from dns.name import Name
from dns.rcode import Rcode
from dns.rdata import Rdata
from dns.rdataclass import RdataClass
from dns.rdatatype import RdataType

LARGEST_DATAGRAM = 1232  # Crosses any path without fragments.
LARGEST_MESSAGE = 2**16 - 1
_PLAIN_DATAGRAM = 512
_SMALLEST_RECORD = 11
_LARGEST_QUERY = 4096
_HEADER = struct.Struct("!6H")
_OPCODE = 0x7800


class ResourceRecord(NamedTuple):
    name: Name
    ttl: int
    data: Rdata


class DnsAnswer(NamedTuple):
    code: Rcode = Rcode.NOERROR
    records: Sequence[ResourceRecord] = ()
    authority: Sequence[ResourceRecord] = ()
    additional: Sequence[ResourceRecord] = ()
    is_authoritative: bool = False

    @staticmethod
    def of(reply: dns.message.Message) -> "DnsAnswer":
        def records(section: Iterable[dns.rrset.RRset]) -> list[ResourceRecord]:
            return [ResourceRecord(group.name, group.ttl, data) for group in section for data in group]

        return DnsAnswer(reply.rcode(), records(reply.answer), records(reply.authority), records(reply.additional))


FAILURE = DnsAnswer(Rcode.SERVFAIL)


class DnsQuestion(NamedTuple):
    """All of a query on which its answer depends."""

    name: Name
    type: RdataType
    wants_signatures: bool = False
    is_unchecked: bool = False

    @staticmethod
    def of(query: dns.message.Message) -> "DnsQuestion":
        asked = query.question[0]
        return DnsQuestion(
            asked.name, asked.rdtype, bool(query.ednsflags & dns.flags.DO), bool(query.flags & dns.flags.CD)
        )

    def as_query(self) -> dns.message.Message:
        flags = dns.flags.RD | (dns.flags.CD if self.is_unchecked else 0)
        return dns.message.make_query(
            self.name, self.type, use_edns=0, want_dnssec=self.wants_signatures, payload=LARGEST_DATAGRAM, flags=flags
        )


class Rejection(Exception):
    def __init__(self, reply: bytes = b"") -> None:
        self.reply = reply  # Empty if the packet is to be dropped.


def parse(packet: bytes) -> dns.message.Message:
    """Parse a query with one question that we serve, or raise `Rejection`."""
    if len(packet) < _HEADER.size:
        raise Rejection
    identifier, flags, questions, answers, _, _ = _HEADER.unpack_from(packet)
    if flags & dns.flags.QR:  # Two servers must not answer each other's answers for ever.
        raise Rejection

    def bare(code: Rcode) -> Rejection:
        return Rejection(_HEADER.pack(identifier, dns.flags.QR | flags & (_OPCODE | dns.flags.RD) | code, 0, 0, 0, 0))

    if flags & _OPCODE:
        raise bare(Rcode.NOTIMP)
    if questions != 1 or answers or len(packet) > _LARGEST_QUERY:
        raise bare(Rcode.FORMERR)
    try:
        query = dns.message.from_wire(packet)
    except dns.exception.DNSException:
        raise bare(Rcode.FORMERR) from None
    if query.edns > 0:
        raise Rejection(render(query, DnsAnswer(Rcode.BADVERS), _PLAIN_DATAGRAM))
    if query.question[0].rdclass != RdataClass.IN or query.question[0].rdtype in (RdataType.AXFR, RdataType.IXFR):
        raise Rejection(render(query, DnsAnswer(Rcode.REFUSED), _PLAIN_DATAGRAM))
    return query


def datagram_size(query: dns.message.Message) -> int:
    return max(_PLAIN_DATAGRAM, min(query.payload, LARGEST_DATAGRAM))


def render(query: dns.message.Message, answer: DnsAnswer, size: int) -> bytes:
    """Encode a reply.

    What does not fit is cut off record by record: a client that never turns to TCP still gets some addresses.
    """

    def section(records: Sequence[ResourceRecord]) -> list[dns.rrset.RRset]:
        return [dns.rrset.from_rdata(*record) for record in records[: size // _SMALLEST_RECORD + 1]]

    reply = dns.message.make_response(query, recursion_available=True, our_payload=LARGEST_DATAGRAM, pad=0)
    reply.flags |= query.flags & dns.flags.CD | (dns.flags.AA if answer.is_authoritative else 0)
    reply.ednsflags |= query.ednsflags & dns.flags.DO
    reply.set_rcode(answer.code)
    reply.answer = section(answer.records)
    reply.authority = section(answer.authority)
    reply.additional = section(answer.additional)
    return reply.to_wire(max_size=size, prefer_truncation=True)
