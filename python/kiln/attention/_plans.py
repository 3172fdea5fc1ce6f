"""Calls that differ only in their arrays' addresses and contents share their checks and choices.

A planner sees stand-ins for the arrays, so it can depend on nothing but what the cache's key holds.
It records allocations and launches, which each call then runs on its own arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..tools.tensor_descriptor import TensorDescriptor
from . import _tuning
from ._arrays import Array, StandIn, dtype_like, empty, is_array, traits_of
from ._tuning import Chip, current_chip

_MOST_PLANS = 1024
_SCALARS = {type(None), bool, int, float, str}
_plans: dict[tuple[Any, ...], Plan] = {}

Binder = Callable[[list[Array]], Any]


def _binder(template: Any) -> Binder | None:
    """Returns what puts a call's arrays in place of the template's stand-ins, if it has any."""
    if isinstance(template, StandIn):
        return lambda arrays: arrays[template.number]
    if isinstance(template, TensorDescriptor):

        def copy_descriptor(arrays: list[Array]) -> TensorDescriptor:
            descriptor = object.__new__(TensorDescriptor)
            descriptor.__dict__ = {**template.__dict__, "base": arrays[template.base.number]}
            return descriptor

        return copy_descriptor
    items = enumerate(template) if isinstance(template, tuple) else ()
    binders = [(i, binder) for i, item in items if (binder := _binder(item))]

    def copy_tuple(arrays: list[Array]) -> tuple[Any, ...]:
        bound = list(template)
        for i, binder in binders:
            bound[i] = binder(arrays)
        return tuple.__new__(type(template), bound)

    return copy_tuple if binders else None


class Plan:
    def __init__(self, chip: Chip, inputs: list[StandIn]) -> None:
        self.chip = chip
        self.sizes: Any = None  # for checks that must see the arrays themselves
        self.results: tuple[StandIn, ...] = ()
        self._inputs = inputs
        self._buffers: list[StandIn] = []
        self._cleared: list[StandIn] = []
        self._launches: list[tuple[Any, Any, Any, dict[str, Any]]] = []

    def empty(self, shape: Sequence[int], element: str | None = None) -> StandIn:
        """A new array, like the call's first unless `element` says otherwise."""
        like, number = self._inputs[0], len(self._inputs) + len(self._buffers)
        buffer = StandIn(number, (), (), dtype_like(like, element), like.device).reshape(*shape)
        self._buffers.append(buffer)
        return buffer

    def zeros(self, shape: Sequence[int], element: str | None = None) -> StandIn:
        self._cleared.append(self.empty(shape, element))
        return self._cleared[-1]

    def launch(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **options: Any) -> None:
        self._launches.append((kernel, grid, _binder(arguments), options))

    def run(self, inputs: list[Array]) -> Any:
        arrays = inputs + [empty(inputs[0], it.shape, it.dtype) for it in self._buffers]
        for buffer in self._cleared:
            arrays[buffer.number][...] = 0
        for kernel, grid, bind, options in self._launches:
            kernel[grid](*bind(arrays), **options)
        return tuple([arrays[it.number] for it in self.results])


def plan_for(planner: Callable[..., tuple[StandIn, ...]], *values: Any) -> tuple[Plan, list[Array]]:
    """Returns what `planner(plan, *values)` makes of the values, and the arrays among them."""
    arrays, chip = [], current_chip()
    key = [planner, chip, tuple(_tuning.overrides.items())]
    for value in values:
        if type(value) in _SCALARS:
            key.append(value)
        elif is_array(value):
            key.append(traits_of(value))
            arrays.append(value)
        else:  # the planner refuses it
            key.append(object())
    plan = _plans.get(tuple(key))
    if plan is None:
        inputs = [StandIn(number, *traits_of(array)) for number, array in enumerate(arrays)]
        plan, waiting = Plan(chip, inputs), iter(inputs)
        plan.results = planner(plan, *(next(waiting) if is_array(it) else it for it in values))
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        _plans[tuple(key)] = plan
    return plan, arrays
