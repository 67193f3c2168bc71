"""Runs a Python program in a fork of the launcher, as its interpreter would have run it."""

import atexit
import builtins
import gc
import importlib
import os
import runpy
import sys
import threading
import types
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from wherry.operators.inside.channel import Channel, Message
from wherry.operators.inside.scheduler import scheduler

# Importing these does nothing that a run could notice. All else, and so the operator's own code, is read at each start.
_LIBRARIES = frozenset(
    (
        *("kopf", "kr8s", "kubernetes", "kubernetes_asyncio", "lightkube", "pykube"),
        *("aiohttp", "anyio", "httpcore", "httpcore2", "httpx", "httpx2", "requests", "urllib3"),
        *("boto3", "botocore", "click", "cryptography", "dask", "distributed", "jinja2", "pydantic", "rich", "yaml"),
    )
)
_KOPF_QUEUES, _KOPF_BATCH_WINDOW = "kopf._core.reactor.queueing", 0.1


def prepare() -> None:
    """Replace the clock and the waits, before any library can keep a reference to the real ones."""
    from wherry.operators.inside import chance, names, sockets, threads, times

    times.install()
    threads.install()
    sockets.install()
    names.install()
    sys.modules["_asyncio"] = None  # type: ignore[assignment]  # The compiled tasks cannot be given another hash.
    import asyncio
    import concurrent.futures

    chance.install(asyncio.Future, concurrent.futures.Future, threading.Thread)
    # After some months, a float no longer tells a moment from the one that is a nanosecond later.
    start_loop = asyncio.BaseEventLoop.__init__

    def start_coarser_loop(loop: Any) -> None:
        start_loop(loop)
        loop._clock_resolution = 5e-7

    setattr(asyncio.BaseEventLoop, "__init__", start_coarser_loop)  # noqa: B010
    sys.modules["uvloop"] = _plain_uvloop(asyncio)
    _skip_kopf_batch_window(asyncio)


def _skip_kopf_batch_window(asyncio: Any) -> None:
    """Older releases of kopf wait a tenth of a second for more events before they handle one. None can come by then."""
    wait_for = asyncio.wait_for

    def wait_for_unless_batching(fut: Any, timeout: "float | None") -> Any:
        is_batching = timeout == _KOPF_BATCH_WINDOW and sys._getframe(1).f_globals.get("__name__") == _KOPF_QUEUES
        return wait_for(fut, 1e-9 if is_batching else timeout)

    asyncio.wait_for = wait_for_unless_batching


def _plain_uvloop(asyncio: Any) -> types.ModuleType:
    """Return a `uvloop` that gives asyncio's own loop, as the real one reads the clock and waits in compiled code."""
    module = types.ModuleType("uvloop")
    module.__spec__ = importlib.machinery.ModuleSpec("uvloop", None)
    vars(module).update(
        Loop=asyncio.SelectorEventLoop,
        new_event_loop=asyncio.SelectorEventLoop,
        EventLoopPolicy=vars(asyncio).get("DefaultEventLoopPolicy") or asyncio.unix_events._DefaultEventLoopPolicy,
        install=lambda: None,
        run=asyncio.run,
    )
    return module


def import_libraries(names: list[str]) -> None:
    """Import those of these modules that belong to the usual libraries."""
    gc.disable()  # Imports make no garbage to look for.
    for name in names:
        if name.partition(".")[0] in _LIBRARIES and name not in sys.modules and not name.endswith("__main__"):
            with suppress(Exception):  # The operator will meet the same error, and can report it.
                importlib.import_module(name)
    gc.freeze()  # Or the first collection in each fork would copy the whole heap.
    gc.enable()


def run(order: Message, test: Channel) -> NoReturn:
    from wherry.operators.inside import chance, names, sockets, threads

    os.environ.clear()
    os.environ.update(order["env"])
    importlib.invalidate_caches()
    sockets.api_ports.add(order["api_port"])
    names.server_ports.append(order["names_port"])
    if Path(order["pod_account"], "token").exists():
        _hide(order["pod_account"])
    if order["seed"]:
        chance.seed(order["seed"])
    scheduler.start(test)
    with threads.main_thread():
        code = _exit_code(order["arguments"])
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(code)


def _exit_code(arguments: list[str]) -> int:
    try:
        _run_main(*arguments)
    except SystemExit as ending:
        if ending.code is None or isinstance(ending.code, int):
            return (ending.code or 0) % 256
        print(ending.code, file=sys.stderr)
        return 1
    except BaseException as error:  # noqa: BLE001
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals["__name__"] in (__name__, "runpy"):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 1
    return 0


def _run_main(first: str, *rest: str) -> None:
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    is_option = first in ("-m", "-c")
    sys.argv = [first, *rest[is_option:]]
    if not (getattr(sys.flags, "safe_path", False) or sys.flags.isolated):
        sys.path.insert(0, str(Path.cwd() if is_option else Path(first).resolve().parent))
    if first == "-m":
        vars(runpy)["_run_module_as_main"](rest[0])
    elif first == "-c":
        exec(compile(rest[0], "<string>", "exec"), vars(main))
    elif Path(first).is_dir() or first.endswith((".pyz", ".zip")):
        runpy.run_path(first, run_name="__main__")
    else:
        main.__file__ = str(Path(first).absolute())
        exec(compile(Path(first).read_bytes(), main.__file__, "exec"), vars(main))


def _hide(folder: str) -> None:
    """Make a folder seem absent, where the system would not cover it."""
    places, stat = (folder, os.path.realpath(folder)), os.stat

    def check(path: object) -> None:
        if isinstance(path, (str, bytes, os.PathLike)) and os.fsdecode(path).startswith(places):
            raise FileNotFoundError(2, "No such file or directory", path)

    def checked_stat(path: Any, **options: Any) -> os.stat_result:
        check(path)
        return stat(path, **options)

    vars(os).update(stat=checked_stat)
    sys.addaudithook(lambda event, arguments: check(arguments[0]) if event == "open" else None)
