"""Files that appear whole or not at all."""

import errno
import hashlib
import os
import platform
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Self

from arena.io.errors import InputError

# Leaves room for the temporary name's other parts within 255 bytes.
_NAME_CHARACTERS = 48
_SUFFIX = ".partial"


def _try_lock(file: IO[bytes]) -> bool:
    """Take a lock that lasts until the file is closed or the process dies."""
    if sys.platform == "win32":
        return True  # There an open file cannot be removed anyway.
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _remove_abandoned(folder: str, prefix: str) -> None:
    """Remove what killed runs left of this output, which is hidden and may be huge."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(prefix) and entry.name.endswith(_SUFFIX):
                with open(entry.path, "r+b") as file:
                    abandoned = _try_lock(file)
                if abandoned:
                    os.unlink(entry.path)


@contextmanager
def writing(name: str) -> Iterator[None]:
    """Make an error name the user's file and not the temporary one."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror or error
        raise OSError(f"cannot write {name}: {cause}") from error


@contextmanager
def joining(name: str, temporary: str) -> Iterator[IO[bytes] | None]:
    """The hidden file of another process's `Output`, or None if it cannot be opened from here.

    It is never created, so a late writer leaves nothing behind. What was written is on the disk at the end.
    """
    try:
        # Not for reading too: NFS would then write back whole pages, with a neighbour's part out of date.
        descriptor = os.open(temporary, os.O_WRONLY | getattr(os, "O_BINARY", 0))
    except OSError:
        descriptor = None
    if descriptor is None:
        yield None
        return
    file = open(descriptor, "wb")  # noqa: SIM115
    try:
        yield file
        with writing(name):
            file.flush()
            os.fsync(descriptor)
    finally:
        with suppress(OSError):
            file.close()


class Output:
    """A hidden file beside `path`, renamed onto it by `publish` and removed otherwise.

    With `streamable`, `path` may also be a device or a pipe, which is written directly.
    """

    def __init__(self, path: str, *, streamable: bool = False) -> None:
        self.path = path
        # Replace a link's target, not the link.
        self._target = os.path.realpath(path)
        self._streamable = streamable
        self.temporary: str | None = None

    def __enter__(self) -> Self:
        with writing(self.path):
            try:
                mode = os.stat(self.path).st_mode
            except FileNotFoundError:
                mode = None
            if self.path.endswith(os.sep) or (mode is not None and stat.S_ISDIR(mode)):
                raise InputError(f"cannot write {self.path}: that names a folder; give a file's name")
            if mode is None or stat.S_ISREG(mode):
                self._open_temporary(mode)
            elif self._streamable:
                self.file = open(self.path, "wb")
            else:
                raise InputError(f"cannot write {self.path}: this output must be a regular file")
        return self

    def _open_temporary(self, earlier_mode: int | None) -> None:
        if earlier_mode is not None and not os.access(self._target, os.W_OK):
            raise PermissionError(errno.EACCES, "the file is read-only")
        folder, name = os.path.split(self._target)
        # The machine's name is in it because some network file systems keep each machine's locks apart.
        owner = hashlib.sha256(os.fsencode(f"{platform.node()}/{name}")).hexdigest()[:8]
        prefix = f".{name[:_NAME_CHARACTERS]}.{owner}."
        _remove_abandoned(folder, prefix)
        self.temporary = os.path.join(folder, f"{prefix}{secrets.token_hex(4)}{_SUFFIX}")
        self.file = open(self.temporary, "xb")  # noqa: SIM115
        _try_lock(self.file)
        if earlier_mode is not None:
            with suppress(OSError):  # Some file systems have no modes.
                os.chmod(self.temporary, stat.S_IMODE(earlier_mode))

    def finish(self) -> None:
        """Get the bytes onto the disk: the last step that a full one can fail."""
        with writing(self.path):
            self.file.flush()
            os.fsync(self.file.fileno())

    def publish(self) -> None:
        assert self.temporary is not None
        with writing(self.path):
            self.file.close()
            os.replace(self.temporary, self._target)
        self.temporary = None

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):
            self.file.close()
        if self.temporary is not None:
            with suppress(FileNotFoundError):
                os.unlink(self.temporary)
