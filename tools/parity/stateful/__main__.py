"""Plays seeded sequences of writes on two API servers without controllers, and prints a case for each difference."""

import argparse
import asyncio
import sys
import time
from pathlib import Path

from tools.parity import Failure
from tools.parity.generate.seeds import load_seeds
from tools.parity.generate.shapes import Catalogue
from tools.parity.server import connected
from tools.parity.stateful.generation import batches
from tools.parity.stateful.playing import Comparison
from tools.parity.stateful.search import Search


def summary(search: Search, seconds: float) -> str:
    totals = search.totals
    statuses = ", ".join(f"{count} x {status}" for status, count in sorted(totals.statuses.items()))
    lines = [
        *(f"{count:5} {signature}" for signature, count in search.differences.most_common()),
        *(f"a batch was not played: {reason}" for reason in search.unplayed),
        f"{search.played} sequences in {seconds:.0f} s; the subject answered {statuses}",
        *(f"{count:5} x 500: {complaint}" for complaint, count in totals.server_errors.most_common()),
        f"it refused {totals.refused_cleanly} requests on which the reference answered 500 or hung up",
        f"{search.differences.total()} sequences differ, in {len(search.differences)} ways",
        f"{search.races.total()} more differed once, and in none of their replays",
        *(f"{count:5} {signature}" for signature, count in search.races.most_common()),
        f"{search.deliberate.total()} more end in a deliberate difference",
        *(f"{count:5} {why}" for why, count in search.deliberate.most_common()),
    ]
    return "\n".join(f"# {line}" for line in lines)


async def compare(options: argparse.Namespace) -> int:
    started = time.monotonic()
    async with connected(options.reference, options.subject, timeout=60, keep=True) as (reference, subject):
        seeds = await load_seeds(Catalogue(reference))
        search = Search(Comparison(reference, subject, options.jobs))
        await search.run(
            batches(seeds, seed=options.seed, count=options.count, size=options.batch, kinds=options.kinds)
        )
        print(summary(search, time.monotonic() - started), flush=True)
        for case in await search.cases(options.cases):
            print(f"\n{case}", end="")
    return 1 if search.differences or search.unplayed else 0


def main() -> None:
    epilog = "What the sequences store is left behind, so use servers that you can throw away."
    parser = argparse.ArgumentParser("python -m tools.parity.stateful", description=__doc__, epilog=epilog)
    parser.add_argument("--reference", type=Path, required=True, metavar="KUBECONFIG")
    parser.add_argument("--subject", type=Path, required=True, metavar="KUBECONFIG")
    parser.add_argument("--count", type=int, default=1000, help="sequences (default 1000)")
    parser.add_argument("--seed", type=int, default=0, help="the same seed and options give the same sequences")
    parser.add_argument("--kinds", nargs="+", default=[], metavar="NAME", help="short names, as in: deploy widget")
    parser.add_argument("--batch", type=int, default=40, help="sequences that share a definition (default 40)")
    parser.add_argument("--cases", type=int, default=10, help="differences to shrink to a case (default 10)")
    parser.add_argument("-j", "--jobs", type=int, default=64, help="sequences in flight (default 64)")
    try:
        sys.exit(asyncio.run(compare(parser.parse_args())))
    except Failure as failure:
        parser.exit(2, f"stateful: {failure}\n")


if __name__ == "__main__":
    main()
