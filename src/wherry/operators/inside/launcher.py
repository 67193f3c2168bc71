"""A launcher starts one operator at a time, and kills all that is left of it when it or the test ends.

For Python it is also a fork server, which imports the usual libraries once.
"""

import os
import select
import shutil
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from wherry.operators.inside import linux, python
from wherry.operators.inside.channel import Channel, Message
from wherry.operators.inside.ports import Ports, pause_binds
from wherry.operators.inside.scheduler import poll_now

_select = select.select  # Python's is replaced later.


def main(descriptor: int, folder: str, is_for_python: bool) -> NoReturn:
    test = Channel(socket.socket(fileno=descriptor))
    os.set_inheritable(descriptor, False)
    linux.adopt_orphans()
    if is_for_python:
        python.prepare()
    while order := test.receive():
        if is_for_python:
            python.import_libraries(order["imports"])
        _run(test, order)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def _run(test: Channel, order: Message) -> None:
    near, far = socket.socketpair()
    if not (pid := os.fork()):
        test.close()
        near.close()
        _become_operator(order, test.descriptors, Channel(far))
    far.close()
    for descriptor in test.descriptors:
        os.close(descriptor)
    child, ports = Channel(near), Ports()
    child.receive()
    listeners = child.descriptors
    try:
        if order["stops_at_exec"]:
            _await_exec(pid, child)
        test.send({"pid": pid})
        _attend(pid, test, listeners, ports)
    finally:
        code = _kill_all(pid)
        child.close()
        ports.claims.close()
        for listener in listeners:
            os.close(listener)
    test.send({"exit": code})


def _await_exec(pid: int, child: Channel) -> None:
    if child.receive().get("is_traced"):
        state = os.waitid(os.P_PID, pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        if state and state.si_code == os.CLD_TRAPPED:
            linux.leave_stopped(pid)
            os.waitid(os.P_PID, pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)


def _attend(pid: int, test: Channel, listeners: list[int], ports: Ports) -> None:
    """Answer the operator's binds, until it or the test ends."""
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake)
    try:
        while not _has_ended(pid):
            ready = _select([test.fileno(), woken, *listeners], [], [])[0]
            if test.fileno() in ready:
                return
            if woken in ready:
                os.read(woken, 4096)
                continue
            events = dict(poll_now({listeners[0]: select.POLLIN})).get(listeners[0], 0)
            if events & select.POLLIN:
                ports.answer(listeners[0], lambda given: test.send({"ports": list(given.items())}))
            elif events & select.POLLHUP:
                listeners = []  # Its processes are gone, and `select` would go on calling it readable.
    finally:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.close(woken)
        os.close(wake)


def _has_ended(pid: int) -> bool:
    return bool(os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))


def _kill_all(pid: int) -> int:
    """Kill the operator's group, and then those that have left it, which the launcher adopts. Return its exit code."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    while orphans := linux.children(os.getpid(), os.getpid()):
        for orphan in orphans:
            os.kill(orphan, signal.SIGKILL)
            os.waitpid(orphan, 0)
    return code


def _become_operator(order: Message, descriptors: list[int], launcher: Channel) -> NoReturn:
    try:
        output, turns = descriptors
        os.setsid()
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        os.set_inheritable(turns, False)
        linux.cover_folders(order["covers"])
        linux.die_with_parent()
        listeners = pause_binds()
        launcher.send({"is_ready": True}, listeners)
        for listener in listeners:
            os.close(listener)
        os.chdir(order["cwd"])
        if order["is_python"]:
            launcher.close()
            python.run(order, Channel(socket.socket(fileno=turns)))
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and a program would inherit that.
            signal.signal(number, signal.SIG_DFL)
        launcher.send({"is_traced": order["stops_at_exec"] and linux.stop_at_exec()})
        os.execve(order["arguments"][0], order["arguments"], order["env"])
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
    os._exit(127)
