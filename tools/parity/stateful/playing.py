"""Plays the sequences of a batch on both servers, and finds the first difference of each."""

import asyncio
import re
import secrets
from collections import Counter
from dataclasses import dataclass, field

import msgspec

from tools.parity import Failure
from tools.parity.cases import Step, load_resources, parse_step
from tools.parity.generate.differences import causes, details, first_surplus, generalised
from tools.parity.player import Player, Unreadable
from tools.parity.server import HungUp, Reply, Server, both
from tools.parity.stateful.sequences import Batch, Request, Sequence
from tools.parity.trees import Json, canonical, first_difference, map_strings
from wherry.frozen import replace

_MADE_UP = re.compile(rb'"(uid":"[-0-9a-f]{36}|resourceVersion":"[1-9]\d*|(time|\w+Timestamp)":"20[2-9][-0-9:TZ]+)"')
_ALONE = ("quota", "limits")  # These act on the other objects of their namespace.


@dataclass
class Outcome:
    """What became of one sequence."""

    sequence: Sequence
    statuses: list[int] = field(default_factory=list)  # The reference's, up to the first difference.
    signature: str = ""  # Of the difference, if there is one.
    details: str = ""
    versions: list[str] = field(default_factory=lambda: ["", ""])  # The object's resourceVersion on each server.


@dataclass
class Totals:
    statuses: Counter[int] = field(default_factory=Counter)  # Of the subject's answers.
    server_errors: Counter[str] = field(default_factory=Counter)  # The subject's 500s, by their opening words.
    refused_cleanly: int = 0  # Requests that the subject refused, where the reference failed with a 500 or hung up.


class Comparison:
    def __init__(self, reference: Server, subject: Server, jobs: int) -> None:
        self.servers = reference, subject
        self.resources = load_resources()
        self.jobs = asyncio.Semaphore(jobs)

    async def play(self, batch: Batch, totals: Totals) -> list[Outcome]:
        """Raises a Failure if a server refuses the batch's definition."""
        run_id = secrets.token_hex(5)
        await both(Player(server, run_id).create_namespace() for server in self.servers)
        outcomes = [Outcome(sequence) for sequence in batch.sequences]
        for entries, after_change in ((batch.creation(), False), (batch.change(), True)):
            await both(self._prepare(Player(server, run_id), entries) for server in self.servers)
            await both(
                self._play_part(outcome, run_id, number, totals, after_change=after_change)
                for number, outcome in enumerate(outcomes)
            )
        return outcomes

    async def _prepare(self, player: Player, entries: list[Json]) -> None:
        for entry in entries:
            (step,) = parse_step(entry, self.resources)
            if problem := player.unmet(step, await player.play(step)):
                raise Failure(problem)

    async def _play_part(
        self, outcome: Outcome, run_id: str, number: int, totals: Totals, *, after_change: bool
    ) -> None:
        requests = [request for request in outcome.sequence if request.after_change == after_change]
        if outcome.signature or not requests:
            return
        async with self.jobs:
            is_alone = requests[0].alias in _ALONE
            players = [Player(server, f"{run_id}{number}" if is_alone else run_id) for server in self.servers]
            if is_alone:
                await both(player.create_namespace() for player in players)
            for request in requests:
                (step,) = parse_step(request.entry(f"$u-{number}"), self.resources)
                replies = await both(_send(player, step) for player in players)
                outcome.statuses.append(replies[0].status)
                totals.statuses[replies[1].status] += 1
                if replies[1].status == 500:
                    totals.server_errors[replies[1].body["message"].partition(":")[0]] += 1
                stored = _were_stored(outcome, request, replies)
                if replies[0].status in (0, 500) and 400 <= replies[1].status < 500:
                    totals.refused_cleanly += 1
                elif not _plainly_equal(*replies):
                    outcome.signature, outcome.details = _difference(request, step, players, replies)
                # Upstream also stores some writes that change nothing, and which ones depends on the clock.
                if not outcome.signature and stored == [False, True]:
                    outcome.signature = f"{_operation(request)}: only the subject stored a change"
                if outcome.signature:
                    return


async def _send(player: Player, step: Step) -> Reply:
    try:
        return await player.request(step)
    except Unreadable as failure:
        return failure.reply
    except HungUp as failure:
        return Reply(0, "", [], str(failure))


def _were_stored(outcome: Outcome, request: Request, replies: list[Reply]) -> list[bool]:
    """For each server, whether the object has a new resourceVersion. It notes those in the outcome."""
    if not all(reply.ok for reply in replies) or request.verb == "DELETE" or "dryRun" in request.query:
        if request.verb == "DELETE":  # Its reply need not show the object, so the next version says nothing.
            outcome.versions = ["", ""]
        return [False, False]
    before, outcome.versions = outcome.versions, [reply.body["metadata"].get("resourceVersion") for reply in replies]
    return [old != new for old, new in zip(before, outcome.versions, strict=True)]


def _operation(request: Request) -> str:
    return " ".join(filter(None, (request.verb, "widget" * request.alias.startswith("widget"), request.subresource)))


def _plainly_equal(reference: Reply, subject: Reply) -> bool:
    """Whether two replies are equal but for UIDs, versions and times. Most are, and this spares them the normaliser."""

    def text(reply: Reply) -> bytes:
        entries = reply.body.get("metadata", {}).get("managedFields", [])
        entries.sort(
            key=lambda entry: [entry.get(key, "") for key in ("manager", "operation", "subresource", "apiVersion")]
        )
        return _MADE_UP.sub(b"", msgspec.json.encode(reply.body, order="sorted"))

    if not reference.ok or (reference.status, reference.warnings) != (subject.status, subject.warnings):
        return False
    return text(reference) == text(subject)


def _difference(request: Request, step: Step, players: list[Player], replies: list[Reply]) -> tuple[str, str]:
    """Its signature, which like differences share, and its details. Both are empty if there is none."""
    strict = replace(step, resource=replace(step.resource, volatile=""))  # No controller runs.
    reference, subject = (player.normaliser.view(strict, reply) for player, reply in zip(players, replies, strict=True))
    if request.alias == "sts":  # Upstream numbers the volumes of several claim templates in a random order.
        reference, subject = (map_strings(view, _without_volume_indexes) for view in (reference, subject))
    if canonical(reference) == canonical(subject):
        return "", ""
    is_custom = request.alias.startswith("widget")
    if reference["status"] != subject["status"]:
        how = f"reference {reference['status']}, subject {subject['status']}"
    else:
        how = (
            first_surplus("cause", causes(reference), causes(subject))
            or first_surplus("warning", reference["warnings"], subject["warnings"])
            or "differs at " + generalised(str(first_difference(reference, subject)).partition(": reference has")[0])
        )
    if is_custom:  # The names of generated fields say nothing.
        how = re.sub(r"(spec|status)\.\S+", r"\1.*", how)
    said = [f"{player.server.role}: {_said(reply)}" for player, reply in zip(players, replies, strict=True)]
    return f"{_operation(request)}: {how}", "\n".join([details(reference, subject), *said])


def _without_volume_indexes(text: str) -> str:
    if "FieldValue" not in text:
        return text
    return ", ".join(sorted(set(re.sub(r"volumes\[\d+\]", "volumes[]", text).split(", "))))


def _said(reply: Reply) -> str:
    message = reply.body.get("message", "") if not reply.ok and isinstance(reply.body, dict) else ""
    return " ".join(f"{reply.status} {message} {' '.join(reply.warnings)}".split())[:400]
