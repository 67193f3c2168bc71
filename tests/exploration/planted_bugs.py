"""Twelve operators with one planted bug each, and the scenario for each.

`python -m tests.exploration.planted_bugs [NAME…]` explores every one in full, and its fixed twin. The tests only replay
the plan that finds each bug, which is quicker.
"""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import wherry
from tests import go

PLANTED = Path(__file__).with_name("planted")
INSTALL = PLANTED / "install.yaml"


class Bug(NamedTuple):
    language: str
    reason: str
    plan: str


CREATE = "create configmaps default"
BUGS = {
    "generated-name": Bug("kopf", "MadeTwice", f"crash after {CREATE}/db-* #1"),
    "already-exists": Bug("kopf", "Differs", f"lose reply to {CREATE}/db #1"),
    "already-gone": Bug("threads", "Stuck", "crash after delete configmaps default/db #1"),
    "late-finalizer": Bug("threads", "Left", f"crash after {CREATE}/db #2 until step 6"),
    "same-generation": Bug("threads", "Missing", "merge after step 2 until step 5"),
    "swallowed-error": Bug("threads", "Missing", f"refuse {CREATE}/db #1"),
    "failed-read": Bug("threads", "Deleted", "refuse get configmaps default/db #2"),
    "two-faults": Bug("threads", "Differs", f"crash after {CREATE}/db-lock #1; crash after {CREATE}/db #1"),
    "half-done": Bug("go", "Missing", f"crash after {CREATE}/db-users #1"),
    "early-status": Bug("go", "Missing", "crash after patch databases.example.com/status default/db #1"),
    "lagging-cache": Bug("go", "MadeTwice", "lag configmaps after step 1 until step 3"),
    "stale-deletion": Bug("go", "Deleted", "stale restart after step 5 as of step 4"),
}


def build_go(folder):
    return go.build(PLANTED / "in_go", folder / "planted")


def database(size):
    return {"apiVersion": "example.com/v1", "kind": "Database", "metadata": {"name": "db"}, "spec": {"size": size}}


def scenario(name, *, is_fixed, go_program=None):
    """The same for all: an object is made, changed, deleted, made again and deleted again. It asserts nothing."""
    command = {
        "kopf": [sys.executable, "-m", "kopf", "run", "--standalone", "-A", PLANTED / "with_kopf.py"],
        "threads": [sys.executable, PLANTED / "with_threads.py", name],
        "go": [go_program, name],
    }[BUGS[name].language]

    def steps(cluster):
        cluster.run(command, env={"PLANTED": name, "FIXED": str(int(is_fixed))})
        cluster.apply(database(1))
        cluster.apply(database(2))
        cluster.delete("database", "db")
        cluster.apply(database(3))
        cluster.delete("database", "db")

    return steps


def main(names):
    wrong = 0
    with tempfile.TemporaryDirectory() as folder:
        program = build_go(Path(folder))
        for name in names or BUGS:
            for is_fixed in (False, True):
                report = wherry.explore(scenario(name, is_fixed=is_fixed, go_program=program), apply=INSTALL)
                is_right = is_fixed != bool(report.failures)
                wrong += not is_right
                print(f"{name}{' (fixed)' * is_fixed}: {report.runs} runs, {'right' if is_right else 'WRONG'}")
                for failure in report.failures:
                    print(f"  {failure.reason}: {failure.summary}: {failure.plan}", flush=True)
    return wrong


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
