"""A container's terminal follows the size of the user's."""

import os
import pty
import select
import termios

import pytest

from tests.e2e.machine import until


@pytest.mark.parametrize("websockets", ["true", "false"])
def test_a_terminal_is_resized(ns, websockets):
    def shows(text):
        return select.select([ours], [], [], 0)[0] and text in os.read(ours, 2**16)

    ns.start()
    ns.ready()
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (20, 70))
    kubectl = ("env", f"KUBECTL_REMOTE_COMMAND_WEBSOCKETS={websockets}", "kubectl", "--namespace", ns.name)
    command = (*kubectl, "exec", "-it", "pod", "--", "sh", "-c", "while sleep 0.1; do stty size; done")
    try:
        with ns.machine.background("setsid", "--ctty", "--wait", *command, stdin=theirs, stdout=theirs) as session:
            until(lambda: shows(b"20 70"), 30)
            termios.tcsetwinsize(ours, (50, 132))
            until(lambda: shows(b"50 132"), 30)
            os.write(ours, b"\x03")
            session.wait(30)
    finally:
        os.close(ours)
        os.close(theirs)
