"""Checks that no output would destroy an input or another output."""

import itertools
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from arena.cli.arguments import Job
from arena.io.errors import InputError
from arena.io.numbering import family
from arena.io.paths import would_be_read
from arena.io.stack import Stack


def is_standard_output(path: str) -> bool:
    if path == "-":
        return True
    with suppress(AttributeError, OSError, ValueError):
        return os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno()))
    return False


def _identity(path: str) -> object:
    """Equal for all names of one file, whether it exists yet or not."""
    with suppress(OSError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_ino:
            return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))


def _belongs_with(path: str, inputs: list[str]) -> bool:
    """After `--aligned *.tif`, with the output's name forgotten, the first frame stands in its place."""
    kin = [name for name in inputs if family(name) == family(path)]
    return len(kin) > 1 and os.path.dirname(path) in map(os.path.dirname, kin) and os.path.exists(path)


def check_targets(job: Job, stacks: Iterable[Stack]) -> None:
    """Refuse outputs that name one file twice, or a file that `stacks` are read from."""
    flags = {"-o": job.output, "--aligned": job.aligned, "--plot": job.plot}
    targets: dict[object, str] = {}
    for flag, path in flags.items():
        if path is None:
            continue
        target = f"{flag} {path}"
        if (other := targets.setdefault(_identity(path), target)) != target:
            raise InputError(f"{other} and {target} name the same file; give each its own")
    if not targets:
        return
    sources = [source for stack in stacks for source in (*stack._paths, *stack._linked)]
    sources += [job.table] if job.table else []
    for source in sources:
        if (clash := targets.get(_identity(source))) is not None:
            raise InputError(f"{clash} would overwrite the input {source}; choose another name")
    stores = [source for source in sources if os.path.isdir(source)]
    for (flag, path), store in itertools.product(flags.items(), stores):
        if path is not None and Path(path).resolve().is_relative_to(Path(store).resolve()):
            raise InputError(f"{flag} {path} would be written inside the input {store}; choose another name")
    for flag, path in flags.items():
        if path is not None and _belongs_with(path, job.inputs):
            raise InputError(
                f"{flag} {path} would overwrite a file that is numbered like the inputs; choose another name"
            )
    for (flag, path), source in itertools.product(flags.items(), job.inputs):
        if path is not None and would_be_read(source, path):
            raise InputError(
                f"{flag} {path} would be taken for one of the frames of {source}; write it to another folder"
            )
