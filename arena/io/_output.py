"""Files that appear whole or not at all."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from arena.io._errors import InputError

# Leaves room for the temporary name's other parts within 255 bytes.
_NAME_CHARACTERS = 48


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
        with self.writing():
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
        self.temporary = os.path.join(folder, f".{name[:_NAME_CHARACTERS]}.{secrets.token_hex(4)}.partial")
        self.file = open(self.temporary, "xb")  # noqa: SIM115
        if earlier_mode is not None:
            with suppress(OSError):  # Some file systems have no modes.
                os.chmod(self.temporary, stat.S_IMODE(earlier_mode))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Make an error name the user's file and not the temporary one."""
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            cause = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror or error
            raise OSError(f"cannot write {self.path}: {cause}") from error

    def finish(self) -> None:
        """Get the bytes onto the disk: the last step that a full one can fail."""
        with self.writing():
            self.file.flush()
            if self.temporary is not None:
                os.fsync(self.file.fileno())
            self.file.close()

    def publish(self) -> None:
        if self.temporary is not None:
            with self.writing():
                os.replace(self.temporary, self._target)
            self.temporary = None

    def __exit__(self, *exception: object) -> None:
        if self.temporary is not None:
            with suppress(FileNotFoundError):
                os.unlink(self.temporary)
        with suppress(OSError):
            self.file.close()
