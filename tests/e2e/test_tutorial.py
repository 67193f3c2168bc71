"""The tutorial for a real cluster works as it is written."""

import re

from tests.e2e.machine import ROOT

INSTALLING = ("pip install .", "wherry doctor --fix")


def test_the_commands_bring_a_site_up_and_back_from_a_backup(machine):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial-cluster.md").read_text(), re.DOTALL))
    for command in INSTALLING:
        script = script.replace(f"{command}\n", "")

    output = machine.run("bash", "-ec", script.replace("/var/tmp", str(machine.folder)))

    assert output.splitlines().count("Hello") == 2
