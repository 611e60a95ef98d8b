"""What shows only in a real process: signals, pipes, terminals, limits and resident memory."""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pytest

import arena as library
from tests.io.samples import frames

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals, devices and limits"),
    pytest.mark.usefixtures("arena"),
]
EARLIER = {"out.npy": b"an earlier stack", "shifts.csv": b"an earlier table"}
WRITING = ["--aligned", "out.npy", "-o", "shifts.csv"]
QUICK = ["--method", "fast"]


def start(*arguments, prelude="", **streams):
    """The command in a new process, after the statements in `prelude`."""
    program = f"import runpy, signal\n{prelude}\nrunpy.run_module('arena', run_name='__main__')"
    folders = [str(Path(library.__file__).parents[1]), *sys.path]
    return subprocess.Popen(
        [sys.executable, "-c", program, "register", "--backend", "host", *arguments],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(folders)},
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
    )


def ending(process):
    _, err = process.communicate(timeout=120)
    return process.returncode, err


def partial_files():
    return list(Path().glob(".*.partial"))


@pytest.fixture
def earlier_outputs(arena):
    for name, content in EARLIER.items():
        Path(name).write_bytes(content)
    return lambda: {name: Path(name).read_bytes() for name in EARLIER} == EARLIER


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_signal_leaves_earlier_outputs_whole(register, earlier_outputs, stop):
    np.save("part.npy", frames(100))
    # A shell starts background jobs with Ctrl-C ignored.
    prelude = "signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = start(*["part.npy"] * 200, *WRITING, *QUICK, prelude=prelude)
    while not any(path.stat().st_blocks > 100 for path in partial_files()):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(stop)
    status, err = ending(process)
    assert earlier_outputs()
    if stop == signal.SIGKILL:
        assert partial_files()
        assert register("stack.npy", *WRITING).status == 0
    else:
        assert (status, err) == (128 + stop, "arena: interrupted\n")
    assert not partial_files()


@pytest.mark.parametrize("outcome", ["raise", "raise ImportError('no NumPy')", "pass"])
def test_ctrl_c_while_numpy_is_imported(outcome):
    prelude = f"""
import sys
signal.signal(signal.SIGINT, signal.default_int_handler)
class Finder:
    def find_spec(name, *_):
        if name == "numpy":
            sys.meta_path.remove(Finder)
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                {outcome}
sys.meta_path.insert(0, Finder)
"""
    assert ending(start("stack.npy", prelude=prelude)) == (130, "arena: interrupted\n")


def test_a_signal_inside_a_finalizer_still_stops_the_run(register, earlier_outputs, monkeypatch):
    class Signaller:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("arena.cli.register.check_targets", lambda *_: Signaller())
    result = register("stack.npy", *WRITING)
    assert (result.status, result.err) == (128 + signal.SIGTERM, "arena: interrupted\n")
    assert earlier_outputs()


@contextmanager
def files_of_at_most(size):
    import resource

    import matplotlib.figure  # noqa: F401  It may write its list of fonts.

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize(("limit", "name"), [(1000, "out.npy"), (40_000, "drift.png"), (4000, "drift.pdf")])
def test_a_file_that_does_not_fit_leaves_earlier_outputs_whole(register, earlier_outputs, limit, name):
    np.save("one.npy", frames(1))
    flags = ["--plot", name] if name == "drift.pdf" else [*WRITING, "--plot", "drift.png"]
    with files_of_at_most(limit):
        result = register("one.npy", *flags)
    assert result.refusal == f"arena: error: cannot write {name}: File too large"
    assert earlier_outputs()
    assert not partial_files()


def test_a_closed_pipe_ends_quietly_and_costs_no_file():
    reader, writer = os.pipe()
    os.close(reader)
    process = start("stack.npy", "--aligned", "out.npy", *QUICK, stdout=writer)
    os.close(writer)
    assert ending(process) == (0, "")
    assert np.load("out.npy").shape == frames().shape


def test_standard_output_on_a_full_disk():
    with open("/dev/full", "w") as full:
        status, err = ending(start("stack.npy", *QUICK, stdout=full))
    assert (status, err) == (2, "arena: error: cannot write standard output: No space left on device\n")


def test_naming_standard_output_appends_where_it_appends(register):
    Path("log").write_text("earlier\n")
    with open("log", "a") as log, redirect_stdout(log):
        assert register("stack.npy", "-o", f"/dev/fd/{log.fileno()}").status == 0
    assert Path("log").read_text().startswith("earlier\nframe,dy,dx")


def test_a_terminal_gets_a_progress_bar(register):
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    with open(terminal, "w") as stream, redirect_stderr(stream):
        assert register("stack.npy").status == 0
        shown = b""
        while not shown.endswith(b"invalid\r\n"):
            assert select.select([screen], [], [], 30)[0]
            shown += os.read(screen, 1 << 16)
    os.close(screen)
    assert b"measuring:   0%" in shown
    assert shown.endswith(b" 0 invalid\r\n")


def test_resident_memory_does_not_grow_with_the_stack():
    """The shorter stack fills every buffer, and the longer is twice the size of the process."""
    np.save("part.npy", np.stack([frames(128, "float32")] * 3, axis=1))
    prelude = """
from arena.cli import main
for parts in (4, 20):
    given = ["part.npy"] * parts + "--backend host --interpolation nearest --aligned out.ome.tif".split()
    assert main(["register", *given, *"--method fast --channel 0 --all-planes -o shifts.csv".split()]) == 0
    assert main(["apply", "shifts.csv", *given]) == 0
    print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
raise SystemExit
"""
    short, long = map(int, start(prelude=prelude).communicate(timeout=300)[0].split())
    assert long < 1.2 * short
    os.unlink("out.ome.tif")
