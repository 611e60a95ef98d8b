"""Other libraries' GPU arrays, used in place."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from arena.backends.cuda import dlpack, streams
from arena.backends.cuda.context import Context
from arena.backends.cuda.driver import cu, pointer_facts
from arena.errors import ContextError
from arena.layout import Layout, Span, checked_dtype

_LEGACY_STREAM = 1  # as both protocols number it
# PyTorch negates and conjugates by setting a flag, which no protocol passes on.
_LAZY_FLAGS = {"is_neg": "resolve_neg", "is_conj": "resolve_conj"}
_DEVICE_MEMORY = int(cu.CUmemorytype.CU_MEMORYTYPE_DEVICE)


def borrow(context: Context, data: Any, stream: streams.Stream | None) -> tuple[Span, object]:
    name = type(data).__name__
    for flag, remedy in _LAZY_FLAGS.items():
        if hasattr(data, flag) and getattr(data, flag)():
            raise ValueError(
                f"this {name}'s memory does not hold its values yet ({flag}): pass its {remedy}()"
            )
    owner: object = data
    if hasattr(data, "__dlpack__"):
        ordered = partial(data.__dlpack__, stream=_LEGACY_STREAM if stream is None else stream.handle)
        capsule = context.run(ordered)
        span, owner = dlpack.span_in(capsule), (data, capsule)
        _check_home(context, span, name)
    else:
        interface = data.__cuda_array_interface__
        span = _span_in(interface, name)
        _check_home(context, span, name)
        if (producer := streams.from_handle(context, interface.get("stream") or 0)) is not None:
            streams.Event(context).record(producer).order(stream)
    if span.size and not span.aligned():
        raise ValueError(
            f"this {name} is not aligned for {span.dtype} (strides {span.strides}): copy it first"
        )
    return span, owner


def _span_in(interface: dict[str, Any], name: str) -> Span:
    if interface.get("mask") is not None:
        raise TypeError(f"this {name} has a mask, which would be lost here: pass its filled data")
    layout = Layout.of(tuple(map(int, interface["shape"])), checked_dtype(np.dtype(interface["typestr"])))
    if interface.get("strides") is not None:
        layout = layout._replace(strides=tuple(map(int, interface["strides"])))
    return Span(int(interface["data"][0] or 0), layout)


def _check_home(context: Context, span: Span, name: str) -> None:
    if not span.size:
        return
    kind, handle, device = pointer_facts(span.address, "MEMORY_TYPE", "CONTEXT", "DEVICE_ORDINAL")
    if not kind:
        raise ValueError(f"this {name} points at {span.address:#x}, which is not GPU memory; was it freed?")
    # Memory from a stream-ordered pool belongs to a device, and to no context.
    if kind == _DEVICE_MEMORY and (handle not in (0, context.handle) or device != context.device):
        raise ContextError(
            f"this {name} belongs to another CUDA context than the arena: copy it through the host, or make "
            "the arena with device=, since CuPy, PyTorch and Numba work in the primary context"
        )
