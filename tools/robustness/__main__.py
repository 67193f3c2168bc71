"""Runs clients against real servers through a series of faults, and checks what they were told."""

import argparse
import pickle
import random
import shutil
import sys
import tempfile
from pathlib import Path

from tools.robustness import checker, faults, rig

STORES = {"sqlite": (rig.on_sqlite, faults.OF_SQLITE), "etcd": (rig.on_etcd, faults.OF_ETCD)}


def run(store: str, count: int, seed: int) -> bool:
    folder, (start, choices) = Path(tempfile.mkdtemp(prefix="wherry-robustness-")), STORES[store]
    print(f"{store}, {count} faults, seed {seed}, in {folder}", flush=True)
    with start(folder) as running:
        history = faults.endure(running, random.Random(seed).choices(choices, k=count), seed)
    problems = checker.violations(history)
    print(history, *problems[:20], f"{len(problems)} violations", sep="\n")
    if problems:
        (folder / "history.pickle").write_bytes(pickle.dumps(history))
    else:
        shutil.rmtree(folder)
    return not problems


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.robustness", description=__doc__)
    parser.add_argument("--store", choices=STORES, help="default: each in turn")
    parser.add_argument("--faults", type=int, default=40, metavar="N")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    stores = [options.store] if options.store else STORES
    return 0 if all(run(store, options.faults, options.seed) for store in stores) else 1


if __name__ == "__main__":
    sys.exit(main())
