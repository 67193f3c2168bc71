"""An operator gets another port for one that is taken, and the test knows of it in time."""

import os
import selectors
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

from wherry.operators.child import Child
from wherry.operators.inside.channel import Channel
from wherry.operators.inside.ports import Ports, pause_binds
from wherry.operators.output import Output


def test_another_port_is_announced_before_it_is_bound():
    ports, announced = Ports(), []
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.socket() as own, ThreadPoolExecutor(1) as thread:
        [listener] = thread.submit(pause_binds).result()
        binding = thread.submit(own.bind, taken.getsockname())
        with ports.claims:
            ports.answer(listener, lambda given: announced.append((dict(given), own.getsockname()[1])))
        binding.result()
        os.close(listener)

        assert announced == [({taken.getsockname()[1]: own.getsockname()[1]}, 0)]


def test_all_announced_ports_are_known_once_the_operator_is_heard_to_be_idle():
    launcher, from_launcher = map(Channel, socket.socketpair())
    operator, from_operator = map(Channel, socket.socketpair())
    output, printing = os.pipe()
    with closing(launcher), closing(from_launcher), closing(operator), selectors.EpollSelector() as news:
        child = Child(SimpleNamespace(channel=from_launcher), 0, output, from_operator, Output(), news)
        launcher.send({"ports": [[8080, 40001]]})
        launcher.send({"ports": [[8080, 40001], [9443, 40002]]})
        operator.send({"has_run": True})

        child.attend()
        assert (child.messages, child.ports) == ([{"has_run": True}], {8080: 40001, 9443: 40002})

        launcher.send({"exit": 0})
        child.attend()
        assert child.has_ended
    os.close(printing)
