"""Sends trials to one server as dry runs."""

import asyncio
import json
from collections import defaultdict
from dataclasses import dataclass

from tools.parity import Failure
from tools.parity.cases import Step
from tools.parity.generate.seeds import Seed
from tools.parity.generate.trials import Trial
from tools.parity.normalise import Normaliser, prose
from tools.parity.player import Player
from tools.parity.server import HungUp, Reply, Server
from tools.parity.trees import Json, canonical

NO_ANSWER = 0  # In place of an HTTP status.
ATTEMPTS = 5  # At a write that a controller may get ahead of.


@dataclass
class Answer:
    reply: Reply
    view: Json
    disturbed: bool  # A controller has written to the stored seed, so its volatile parts prove nothing.


@dataclass
class Stored:
    """A seed that really exists, in a namespace of its own so that a quota or limit range touches nothing else."""

    player: Player
    path: str
    object: Json
    disturbed: bool = False

    async def refresh(self) -> bool:
        """Read it again, and say whether it had changed."""
        reply = await self.player.server.send("GET", self.path)
        if not reply.ok:
            raise Failure(f"the {self.player.server.role} has lost the stored seed: {reply.status}")
        changed = reply.body != self.object
        self.object, self.disturbed = reply.body, self.disturbed or changed
        return changed


class Stage:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.creator = Player(server)  # Its namespace stays empty.
        self.stored: dict[Seed, Stored | Failure] = {}
        self.locks: dict[Seed, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.requests = 0

    async def ask(self, trial: Trial, operation: str) -> Answer:
        seed = trial.seed
        if operation == "create":
            body = trial.applied_to(seed.object)
            return await self.dry_run(self.creator, "POST", seed.resource.path, body, seed, disturbed=False)
        stored = await self.store(seed)
        path = stored.path + ("/status" if operation == "status" else "")
        for _ in range(ATTEMPTS):
            base = stored.object
            # A controller's status would make the two servers' requests differ.
            own = base | {"status": seed.object.get("status", {})} if operation == "status" else base
            answer = await self.dry_run(stored.player, "PUT", path, trial.applied_to(own), seed, stored.disturbed)
            if answer.reply.status != 409 or not (await stored.refresh() or stored.object != base):
                break
        return answer

    async def dry_run(self, player: Player, method: str, path: str, body: Json, seed: Seed, disturbed: bool) -> Answer:
        self.requests += 1
        text = fill(canonical(body), player)
        try:
            reply = await self.server.send(method, f"{fill(path, player)}?dryRun=All", text)
        except HungUp as failure:
            reply = Reply(NO_ANSWER, "", [], str(failure))
        normaliser = Normaliser(player.id)
        if reply.ok and ('essage"' in text or 'description"' in text):
            normaliser.sent = prose(json.loads(text))
        return Answer(reply, normaliser.view(Step(method, path, ignore=seed.ignore), reply), disturbed)

    async def store(self, seed: Seed) -> Stored:
        async with self.locks[seed]:
            if seed not in self.stored:
                try:
                    self.stored[seed] = await self.create(seed)
                except Failure as failure:
                    self.stored[seed] = failure
        if isinstance(stored := self.stored[seed], Failure):
            raise Failure(str(stored))
        return stored

    async def create(self, seed: Seed) -> Stored:
        player = Player(self.server)
        if "$ns" in seed.resource.path:
            await player.create_namespace()
        body, collection = player.expand(seed.object), player.expand(seed.resource.path)
        reply = await self.server.send("POST", collection, body)
        if not reply.ok:
            raise Failure(f"the {self.server.role} would not store {seed}: {reply}")
        stored = Stored(player, f"{collection}/{body['metadata']['name']}", reply.body)
        self.server.created.append(stored.path)
        if seed.resource.ready:
            stored.object = (await player.await_ready(stored.path, seed.resource)).body
        if "status" in body and "status" in seed.operations:
            await self.set_status(stored, body["status"], seed)
        return stored

    async def set_status(self, stored: Stored, status: Json, seed: Seed) -> None:
        for _ in range(ATTEMPTS):
            reply = await self.server.send("PUT", f"{stored.path}/status", stored.object | {"status": status})
            if reply.ok:
                stored.object = reply.body
                return
            if not await stored.refresh():
                break
        raise Failure(f"the {self.server.role} would not store the status of {seed}: {reply}")


def fill(text: str, player: Player) -> str:
    return text.replace("$ns", f"ns{player.id}").replace("$u", f"u{player.id}")
