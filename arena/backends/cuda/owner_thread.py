"""Dropping a PyCUDA context on the thread that made it. Its last reference leaks it on any other."""

from __future__ import annotations

import ctypes
import sys
import threading
import weakref
from typing import Any

_local = threading.local()
_main_thread_mail: set[Any] = set()

# The references to a context that nobody else holds: the parcel's, and getrefcount's argument.
_OURS_ALONE = 2


class OwnerThread:
    """A thread's mailbox. It is emptied when the thread next makes or closes an arena, or when it ends."""

    def __init__(self, mail: set[Any]) -> None:
        self._mail = weakref.ref(mail)
        self._thread = threading.get_ident()

    @classmethod
    def here(cls) -> OwnerThread:
        if not hasattr(_local, "mail"):
            _local.mail = (
                _main_thread_mail if threading.current_thread() is threading.main_thread() else set()
            )
        _local.mail.clear()
        return cls(_local.mail)

    def defer_release(self, parcel: list[Any]) -> None:
        """Take the context out of `parcel`, so that the sender is left without a reference."""
        mail = self._mail()
        if mail is None:
            return
        if threading.get_ident() == self._thread:
            mail.clear()
        elif sys.getrefcount(parcel[0]) <= _OURS_ALONE:
            mail.add(parcel.pop())
            if mail is _main_thread_mail:  # which need not wait: it runs pending calls between bytecodes
                ctypes.pythonapi.Py_AddPendingCall(ctypes.pythonapi.PySet_Clear, ctypes.py_object(mail))
