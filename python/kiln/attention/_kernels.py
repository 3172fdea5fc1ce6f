"""The entry points of the programs in library/attention.

Lengths and counts are not specialised on, so a growing sequence never compiles anything again.
"""

from __future__ import annotations

from typing import Any

from .. import language as tl
from ..language._native import Native
from ..runtime.jit import jit

_forward = Native("attention.forward.forward")
_merge = Native("attention.merge.merge")
_probabilities = Native("attention.forward.probabilities")
_append = Native("attention.append.append")
_prepare = Native("attention.backward.prepare")
_key_gradients = Native("attention.backward.key_gradients")
_query_gradients = Native("attention.backward.query_gradients")
_finish = Native("attention.backward.finish")

_kernel = jit(do_not_specialize=["numbers"])


@_kernel
def attention_forward(arrays: Any, numbers: Any, form: tl.constexpr) -> None:
    _forward(*arrays, *numbers, form)


@_kernel
def attention_merge(arrays: Any, numbers: Any, form: tl.constexpr) -> None:
    _merge(*arrays, *numbers, form)


@_kernel
def attention_probabilities(arrays: Any, numbers: Any, form: tl.constexpr) -> None:
    _probabilities(*arrays, *numbers, form)


@_kernel
def attention_append(arrays: Any, numbers: Any, form: tl.constexpr) -> None:
    _append(*arrays, *numbers, form)


@_kernel
def attention_prepare(arrays: Any, numbers: Any, form: tl.constexpr) -> None:
    _prepare(*arrays, *numbers, form)


@_kernel
def attention_key_gradients(arrays: Any, numbers: Any, form: tl.constexpr) -> None:
    _key_gradients(*arrays, *numbers, form)


@_kernel
def attention_query_gradients(arrays: Any, numbers: Any, form: tl.constexpr) -> None:
    _query_gradients(*arrays, *numbers, form)


@_kernel
def attention_finish(arrays: Any, numbers: Any, form: tl.constexpr) -> None:
    _finish(*arrays, *numbers, form)
