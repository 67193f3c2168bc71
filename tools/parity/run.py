"""Plays cases on both servers in lockstep, and finds the first difference of each."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tools.parity import Failure
from tools.parity.cases import Case, Step, api_root, load_resources
from tools.parity.player import Player
from tools.parity.server import Reply, Server, both
from tools.parity.trees import Json, canonical, first_difference, select

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


Result = tuple[Case, str | None]


def why_unfit(step: Step, reply: Reply, view: Json) -> str | None:
    """Why a comparison with this reply would show nothing, if it would."""
    if "ERROR" in select(reply.body, "events.*.type") and not step.expect:
        return "the watch ends in an error that the step does not expect"
    if step.only and reply.ok and (empty := [path for path, found in view["body"].items() if not found]):
        return f"the reply has nothing at {empty[0]}"
    return None


@dataclass
class Run:
    reference: Server
    subject: Server
    jobs: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(32))
    verbose: bool = False
    accepted: int = 0  # Manifest documents that the reference took.

    async def check_all(self, cases: Iterable[Case]) -> list[Result]:
        minor = await self.reference.minor()
        cases = (case for case in cases if case.since <= minor)
        slow_first = sorted(cases, key=lambda case: -sum(step.until + bool(step.resource.ready) for step in case.steps))
        return list(zip(slow_first, await asyncio.gather(*map(self.check, slow_first)), strict=True))

    async def check(self, case: Case, shared: Sequence[Player] = ()) -> str | None:
        """Play a case on both servers in lockstep and return the first difference."""
        ids = [player.id for player in shared] or [None, None]
        players = [Player(server, run_id) for server, run_id in zip((self.reference, self.subject), ids, strict=True)]
        watches: list[tuple[str, Step, list[Reply]]] = []
        where = "setting up"
        async with self.jobs:
            try:
                if not shared and "$ns" in repr(case.steps):
                    await both(player.create_namespace() for player in players)
                for number, step in enumerate(case.steps, 1):
                    where = f"step {number}, {step.verb} {step.target}"
                    replies = await both(player.play(step) for player in players)
                    if all(reply.stream for reply in replies):
                        watches.append((where, step, replies))
                    else:
                        self.compare(f"{case.name}: {where}", step, players, replies)
                for where, step, replies in watches:
                    await both(
                        p.server.read_events(reply, step.body) for p, reply in zip(players, replies, strict=True)
                    )
                    self.compare(f"{case.name}: {where}", step, players, replies)
            except Failure as failure:
                return f"{where}: {failure}"
            finally:
                for reply in (reply for player in players for reply in player.replies):
                    if reply.stream:
                        reply.stream.close()
        return None

    def compare(self, title: str, step: Step, players: list[Player], replies: list[Reply]) -> None:
        reference, subject = (
            player.normaliser.view(step, reply) for player, reply in zip(players, replies, strict=True)
        )
        self.accepted += step.literal and replies[0].ok
        if self.verbose:
            print(f"{title} -> {replies[0]} {canonical(reference)}")
        if problem := players[0].unmet(step, replies[0]) or why_unfit(step, replies[0], reference):
            raise Failure(f"broken case: {problem}")
        if replies[0].status != replies[1].status:
            raise Failure(f"reference answered {replies[0]}, subject answered {replies[1]}")
        if problem := players[1].unmet(step, replies[1]) or first_difference(reference, subject):
            raise Failure(problem)

    async def check_manifests(self, manifests: list[tuple[Path, Json]]) -> list[Result]:
        """Dry-run each document. Definitions go first; those that other documents need are then really installed."""
        players = [Player(self.reference), Player(self.subject)]
        definitions = [pair for pair in manifests if pair[1]["kind"] == "CustomResourceDefinition"]
        others = [pair for pair in manifests if pair[1]["kind"] != "CustomResourceDefinition"]
        served: dict[tuple[str, str], tuple[str, bool]] = {}
        for version in {document["apiVersion"] for _, document in manifests}:
            for entry in select((await self.reference.send("GET", api_root(version))).body, "resources.*"):
                if "/" not in entry["name"]:
                    served[version, entry["kind"]] = entry["name"], entry["namespaced"]

        async def dry_run(file: Path, document: Json) -> Result:
            version, kind, metadata = document["apiVersion"], document["kind"], document["metadata"]
            plural, namespaced = served.get((version, kind), (f"{kind.lower()}s", True))
            path = f"{api_root(version)}{'/namespaces/$ns' if namespaced else ''}/{plural}?dryRun=All"
            body = document | {"metadata": {key: value for key, value in metadata.items() if key != "namespace"}}
            case = Case(file, f"{kind} {metadata.get('name')}", [Step("POST", path, body, literal=True)])
            return case, await self.check(case, players)

        for player in players:
            with suppress(Failure):  # It shows again in every document that needs the namespace.
                await player.create_namespace()
        results = list(await asyncio.gather(*(dry_run(*pair) for pair in definitions)))
        needed = {(document["apiVersion"], document["kind"]) for _, document in others}
        established = load_resources()["crd"]
        for _, definition in definitions:
            spec = definition.get("spec") or {}
            for version in select(spec, "versions.served=True.name"):
                key = f"{spec.get('group')}/{version}", spec["names"]["kind"]
                if key in needed and key not in served:
                    served[key] = spec["names"]["plural"], spec.get("scope") == "Namespaced"
                    with suppress(Failure):
                        await both(p.play(Step("POST", CRDS, definition, established, literal=True)) for p in players)
        return results + list(await asyncio.gather(*(dry_run(*pair) for pair in others)))
