"""Plays seeded sequences on the workload kinds of two control planes, and compares them whenever both are at rest."""

import argparse
import asyncio
import itertools
import json
import sys
from dataclasses import asdict
from pathlib import Path

from tools.parity import Failure
from tools.parity.controllers.plane import Plane
from tools.parity.controllers.search import Difference, Search
from tools.parity.controllers.sequences import Sequence, generate
from tools.parity.server import connected
from tools.parity.trees import canonical

_PROGRESS_EVERY = 25
_REQUEST_SECONDS = 240


def show(title: str, difference: Difference, *, verbose: bool) -> None:
    print(f"{title}: {difference.text}\n     {json.dumps(asdict(difference.sequence))}", flush=True)
    for role, view in zip(("reference", "subject"), difference.views if verbose else (), strict=False):
        print(f"     {role}: {canonical(view)}", flush=True)


async def run(options: argparse.Namespace) -> int:
    if options.replay:
        lines = options.replay.read_text().splitlines()
        sequences = {f"line {number}": Sequence(**json.loads(line)) for number, line in enumerate(lines, 1)}
    else:
        sequences = {f"seed {seed}": generate(seed) for seed in range(options.seed, options.seed + options.count)}

    async def check(name: str) -> bool:
        async with started:  # Or every replay would wait behind all the sequences that have not begun.
            if difference := await search.check(sequences[name]):
                show(
                    f"FAIL {name}",
                    await search.shrink(difference) if options.shrink else difference,
                    verbose=options.verbose,
                )
        if (count := next(finished)) % _PROGRESS_EVERY == 0:
            print(f"{count} of {len(sequences)} played", file=sys.stderr)
        return difference is None

    started, finished = asyncio.Semaphore(options.jobs), itertools.count(1)
    async with (
        connected(options.reference, options.subject, timeout=_REQUEST_SECONDS) as (reference, subject),
        Plane(reference).watching() as first,
        Plane(subject).watching() as second,
    ):
        search = Search([first, second], asyncio.Semaphore(options.jobs))
        agreed = sum(await asyncio.gather(*map(check, sequences)))
    for race in search.races:
        show("RACE", race, verbose=options.verbose)
    print(f"{agreed} of {len(sequences)} agreed, in {search.comparisons} comparisons")
    print(f"{len(search.races)} of those differed once, and agreed up to that point when they were played again")
    return 0 if agreed == len(sequences) else 1


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.parity.controllers", description=__doc__)
    parser.add_argument("--reference", type=Path, required=True, metavar="KUBECONFIG")
    parser.add_argument("--subject", type=Path, required=True, metavar="KUBECONFIG")
    parser.add_argument("--seed", type=int, default=0, help="that of the first sequence (default 0)")
    parser.add_argument("--count", type=int, default=100, help="how many sequences (default 100)")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="play printed sequences instead, one a line")
    parser.add_argument("--no-shrink", dest="shrink", action="store_false", help="print a difference as it was found")
    parser.add_argument("-v", "--verbose", action="store_true", help="print what each side held when they differed")
    parser.add_argument("-j", "--jobs", type=int, default=40, help="sequences in flight (default 40)")
    try:
        sys.exit(asyncio.run(run(parser.parse_args())))
    except Failure as failure:
        parser.exit(2, f"parity: {failure}\n")


if __name__ == "__main__":
    main()
