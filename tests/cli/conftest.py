import io
from dataclasses import dataclass

import numpy as np
import pytest

from arena.cli import main
from tests.io.samples import frames


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return np.atleast_1d(np.genfromtxt(io.StringIO(self.out), delimiter=",", names=True))

    @property
    def shift(self):
        return np.stack([self.table["dy"], self.table["dx"]], axis=1)

    @property
    def refusal(self):
        """The message of a run that ended as bad input must."""
        assert (self.status, self.out) == (2, "")
        (line,) = self.err.splitlines()
        return line


@pytest.fixture
def arena(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in a folder that holds six drifting frames as stack.npy."""
    monkeypatch.chdir(tmp_path)
    np.save("stack.npy", frames())

    def run(*arguments):
        return Result(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run


@pytest.fixture
def register(arena):
    return lambda *arguments: arena("register", "--backend", "host", *arguments)
