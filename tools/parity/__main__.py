"""Plays the same requests against two Kubernetes API servers and reports where the replies differ."""

import argparse
import asyncio
import re
import sys
from pathlib import Path

from tools.parity import Failure
from tools.parity.cases import load
from tools.parity.run import Result, Run
from tools.parity.server import connected


def report(results: list[Result]) -> int:
    scores: dict[Path, list[bool]] = {}
    for case, difference in results:
        scores.setdefault(case.file, []).append(difference is None)
        if difference:
            print(f"FAIL {case.file.name}: {case.name}\n     {difference}")
    for file, outcomes in sorted(scores.items()):
        print(f"{sum(outcomes):4}/{len(outcomes):<4} {file}")
    return sum(difference is not None for _, difference in results)


async def play(options: argparse.Namespace) -> int:
    cases, manifests = load(options.cases)
    cases = [case for case in cases if re.search(options.match, case.name)]
    if not cases and not manifests:
        raise Failure("nothing to compare")
    async with connected(
        options.reference,
        options.subject,
        timeout=options.timeout,
        wait=options.wait,
        keep=options.keep,
        tidy=options.tidy,
    ) as (reference, subject):
        run = Run(reference, subject, asyncio.Semaphore(options.jobs), options.verbose)
        results = await run.check_all(cases)
        results += await run.check_manifests(manifests) if manifests else []
    failed = report(sorted(results, key=lambda result: (result[0].file, result[0].name)))
    if manifests:
        print(f"the reference accepted {run.accepted} of {len(manifests)} manifest documents")
    print(f"{len(results) - failed} passed, {failed} failed")
    return 1 if failed else 0


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.parity", description=__doc__)
    parser.add_argument("--reference", type=Path, required=True, metavar="KUBECONFIG")
    parser.add_argument("--subject", type=Path, required=True, metavar="KUBECONFIG")
    parser.add_argument("cases", type=Path, nargs="+", metavar="CASES", help="case files, manifests, or folders")
    parser.add_argument("-k", "--match", default="", metavar="REGEX", help="play only the cases named so")
    parser.add_argument("-j", "--jobs", type=int, default=32, help="cases in flight (default 32)")
    parser.add_argument("-v", "--verbose", action="store_true", help="print the reference's normalised replies")
    parser.add_argument("--timeout", type=float, default=15, help="seconds a request may take (default 15)")
    parser.add_argument("--wait", type=float, default=45, help="seconds an UNTIL step may take (default 45)")
    parser.add_argument("--tidy", action="store_true", help="delete the cases' namespaces too when the run ends")
    parser.add_argument("--keep", action="store_true", help="leave what the cases created on the servers")
    try:
        sys.exit(asyncio.run(play(parser.parse_args())))
    except Failure as failure:
        parser.exit(2, f"parity: {failure}\n")


if __name__ == "__main__":
    main()
