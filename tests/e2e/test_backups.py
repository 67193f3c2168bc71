"""A workload's data comes back from a backup, stays in its own directory, and is never silently made anew."""

import json

from tests.builders import claim, mounting, pod
from tests.e2e.machine import IMAGE, until

# At any one moment the first volume is level with the second, or one line ahead.
WRITER = """
trap exit TERM
[ -e /first/lines ] && { echo found $(wc -l </first/lines) $(wc -l </second/lines); sleep 1000 & wait; }
until [ -e /first/enough ]; do echo line >>/first/lines; echo line >>/second/lines; usleep 200; done
sleep 1000 & wait
"""


def test_a_drill_in_another_directory_has_the_data_of_one_moment_and_leaves_the_original_alone(machine):
    def use(directory):
        machine.environment |= {"WHERRY_DATA_DIR": str(directory), "KUBECONFIG": str(directory / "kubeconfig")}

    def lines(directory):
        return sorted(path.read_text().count("\n") for path in directory.glob("volumes/*/lines"))

    def found():
        output = machine.attempt("kubectl", "logs", "writer").stdout.split()
        return [int(word) for word in output[1:]] if output[:1] == ["found"] else None

    original, drill, moved = machine.data, machine.folder / "hosts" / "drill", machine.folder / "hosts" / "moved"
    machine.up()
    machine.pack_busybox()
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("first", "second")]
    main = {"name": "main", "image": IMAGE, "command": ["sh", "-c", WRITER], "volumeMounts": mounts}
    writer = pod("writer", containers=[main], volumes=[*mounting("first"), *mounting("second")])
    for manifest in (claim("first"), claim("second"), writer):
        machine.kubectl("apply", "-f", "-", stdin=json.dumps(manifest))
    until(lambda: len(lines(original)) == 2 and lines(original)[0])
    before = lines(original)[0]

    report = machine.run("wherry", "backup", "create", machine.folder / "running.zip")
    assert "2 volumes, 1 image" in report
    assert "lacks" not in report
    after = lines(original)[0]
    until(lambda: lines(original)[0] > after)
    for volume in original.glob("volumes/*/lines"):  # The writer is costly.
        volume.with_name("enough").touch()
    assert "scheduled-" in machine.run("wherry", "backup", "list")
    machine.stop_wherry("TERM")
    refusal = machine.attempt("wherry", "backup", "restore", machine.folder / "running.zip", "--yes")
    assert "containers still run" in refusal.stderr
    machine.run("wherry", "down")
    assert "2 volumes, 1 image" in machine.run("wherry", "backup", "create", machine.folder / "stopped.zip")
    untouched = lines(original)

    use(drill)
    machine.run("wherry", "backup", "restore", machine.folder / "running.zip")
    machine.run("wherry", "up", "--detach")
    first, second = until(found)
    assert before <= second <= first <= second + 1 <= after + 1
    machine.kubectl("exec", "writer", "--", "sh", "-c", "echo line >>/first/lines")
    assert lines(original) == untouched
    machine.run("wherry", "down")

    drill.rename(moved)
    use(moved)
    folder = max(moved.glob("volumes/*/lines"), key=lambda path: path.stat().st_size).parent
    folder.rename(machine.folder / "unmounted")
    machine.run("wherry", "up", "--detach")
    paths = machine.kubectl("get", "pv", "-o", "jsonpath={.items[*].spec.local.path}").split()
    assert sorted(paths) == sorted(map(str, [folder, *moved.glob("volumes/*")]))
    for subject in ("pod/writer", "pvc/first"):
        until(lambda subject=subject: f"{folder}, which holds" in machine.attempt("wherry", "why", subject).stdout)
    assert not folder.exists()
    (machine.folder / "unmounted").rename(folder)
    until(lambda: found() == [first + 1, second])

    folder.rename(machine.folder / "unmounted")  # A container that starts again must not get a new one either.
    machine.kubectl("delete", "events", "--all")
    machine.attempt("kubectl", "exec", "writer", "--", "kill", "1")
    until(lambda: "is missing" in machine.kubectl("get", "events"))
    assert not folder.exists()
