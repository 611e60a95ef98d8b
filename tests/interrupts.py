"""Ctrl-C at each line in turn, and at random moments."""

import dis
import functools
import random
import signal
import sys
import sysconfig
import time
from collections import Counter

import pytest

from tests.support import ROOT

# The standard library counts too, since its locks and context managers are written in Python.
WATCHED = (str(ROOT / "arena"), sysconfig.get_path("stdlib"))
VISITS = 2


class Interrupt(KeyboardInterrupt):
    """One that a test raised."""


@functools.cache
def _lock_exits(code):
    """Offsets at which a `with` is about to call `__exit__`. Python delivers no signal there."""
    steps = list(dis.get_instructions(code))
    exits = {step.offset for step in steps if step.opname == "PUSH_EXC_INFO"}
    for place, step in enumerate(steps):
        ahead = [
            later for later in steps[place : place + 6] if later.opname not in ("SWAP", "POP_TOP", "NOP")
        ]
        three_nones = [(later.opname[:5], later.argrepr) for later in ahead[:3]] == [("LOAD_", "None")] * 3
        if three_nones or step.opname == "NOP":
            exits.add(step.offset)
    return exits


def _traced(action, on_line):
    def trace(frame, event, argument):
        code = frame.f_code
        if not code.co_filename.startswith(WATCHED) or "-packages" in code.co_filename.removeprefix(
            WATCHED[0]
        ):
            return None
        if event == "line" and frame.f_lasti not in _lock_exits(code):
            on_line((code.co_filename, frame.f_lineno))
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(earlier)


def at_every_line(action):
    """Run `action` once for each line that it reaches, interrupted there, and yield that place.

    A line in a loop is interrupted on its first VISITS visits. The exception is gone by the yield.
    """
    action()  # so that caches are warm, and later runs take the same path
    lines = Counter()
    _traced(action, lambda line: lines.update([line]))
    for line, visits in lines.items():
        for visit in range(min(visits, VISITS)):
            remaining = [visit]

            def on_line(reached, line=line, remaining=remaining):
                if reached == line:
                    remaining[0] -= 1
                    if remaining[0] < 0:
                        raise Interrupt

            if _is_interrupted(_traced, action, on_line):
                yield f"{line[0]}:{line[1]}, visit {visit + 1}"


def at_random(action, count):
    """Repeat `action` under a timer until that has interrupted it `count` times, and yield after each."""
    if sys.version_info[:2] == (3, 14):
        pytest.skip("Python 3.14 can deliver a signal between a lock's __enter__ and its block")
    action()
    start = time.perf_counter()
    action()
    longest, rng, armed = time.perf_counter() - start + 1e-4, random.Random(0), []

    def interrupt(*_):
        if armed:
            armed.clear()
            raise Interrupt

    def repeat():
        armed.append(True)
        signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, longest))
        while armed:  # an interrupt inside a finalizer is swallowed
            action()

    earlier = signal.signal(signal.SIGALRM, interrupt)
    try:
        for number in range(count):
            while not _is_interrupted(repeat):
                pass
            yield number
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def _is_interrupted(function, *arguments):
    def report(unraisable):
        if not isinstance(unraisable.exc_value, Interrupt):
            earlier(unraisable)

    earlier, sys.unraisablehook = sys.unraisablehook, report
    try:
        function(*arguments)
    except Interrupt:
        return True
    finally:
        sys.unraisablehook = earlier
    return False
