"""What shows only in a real process: signals, pipes, terminals, limits and resident memory."""

import os
import signal
import subprocess
import sys
import time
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


def start(*arguments, prelude="", **streams):
    """The command in a new process, after the statements in `prelude`."""
    program = f"import resource, runpy, signal\n{prelude}\nrunpy.run_module('arena', run_name='__main__')"
    return subprocess.Popen(
        [sys.executable, "-c", program, "register", "--backend", "host", *arguments],
        env={**os.environ, "PYTHONPATH": str(Path(library.__file__).parents[1])},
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
    process = start(*["part.npy"] * 200, *WRITING, prelude=prelude)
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


def test_a_pdf_that_does_not_fit():
    prelude = "import matplotlib.figure; resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))"
    process = start("stack.npy", "--plot", "drift.pdf", prelude=prelude)
    assert ending(process) == (2, "arena: error: cannot write drift.pdf: File too large\n")
    assert not partial_files()


@pytest.mark.parametrize(("limit", "name"), [(1000, "out.npy"), (120_000, "drift.png")])
def test_a_file_that_does_not_fit_leaves_earlier_outputs_whole(earlier_outputs, limit, name):
    prelude = f"import matplotlib.figure; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
    np.save("one.npy", np.random.default_rng(0).integers(0, 255, (250, 250), "uint8"))
    process = start("one.npy", *WRITING, "--plot", "drift.png", prelude=prelude)
    assert ending(process) == (2, f"arena: error: cannot write {name}: File too large\n")
    assert earlier_outputs()
    assert not partial_files()


def test_a_closed_pipe_ends_quietly_and_costs_no_file():
    reader, writer = os.pipe()
    os.close(reader)
    process = start("stack.npy", "--aligned", "out.npy", stdout=writer)
    os.close(writer)
    assert ending(process) == (0, "")
    assert np.load("out.npy").shape == frames().shape


def test_standard_output_on_a_full_disk():
    with open("/dev/full", "w") as full:
        status, err = ending(start("stack.npy", stdout=full))
    assert (status, err) == (2, "arena: error: cannot write standard output: No space left on device\n")


def test_naming_standard_output_appends_where_it_appends():
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        assert ending(start("stack.npy", "-o", "/dev/stdout", stdout=log))[0] == 0
    assert Path("log").read_text().startswith("earlier\nframe,dy,dx")


def test_a_terminal_gets_a_progress_bar():
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    assert ending(start("stack.npy", stderr=terminal))[0] == 0
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert "measuring:   0%" in shown
    assert shown.endswith("0 invalid\r\n")


def test_resident_memory_does_not_grow_with_the_stack():
    prelude = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"

    def peak(count):
        np.save("long.npy", np.tile(frames(10, "float32", (256, 256)), (count // 10, 1, 1)))
        process = start("long.npy", "--method", "fast", *WRITING, prelude=prelude)
        status = process.communicate(timeout=300)[0]
        assert process.returncode == 0
        return int(status.partition("VmHWM:")[2].split()[0])

    assert peak(1000) < 1.2 * peak(100)
    for name in ("long.npy", "out.npy"):
        os.unlink(name)
