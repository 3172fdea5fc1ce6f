"""Tells PyTorch which tensors a user's kernel reads and writes.

PyTorch finds that out by walking Triton's IR. It is given the smallest such module that has the
same answer: one function, with a load or a store for each parameter that has one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence


class _Identified:
    def id(self) -> int:
        return id(self)


class value(_Identified):
    pass


class block(_Identified):
    """A function's only block, which is also its region."""

    def __init__(self, argument_count: int) -> None:
        self.arguments = [value() for _ in range(argument_count)]

    def get_num_arguments(self) -> int:
        return len(self.arguments)

    def get_argument(self, index: int) -> value:
        return self.arguments[index]

    def get_parent(self) -> block:
        return self


class operation:
    def __init__(self, name: str, parent: block | None, operands: Sequence[value] = ()) -> None:
        self.name = name
        self.parent = parent
        self.operands = operands

    def get_name(self) -> str:
        return self.name

    def get_block(self) -> block | None:
        return self.parent

    def get_num_operands(self) -> int:
        return len(self.operands)

    def get_operand(self, index: int) -> value:
        return self.operands[index]

    def get_num_results(self) -> int:
        return 0

    def get_num_regions(self) -> int:
        return 0


class module(operation):
    """The module and its function in one. `uses` has (is read, is written) for each argument."""

    def __init__(self, symbol: str, uses: Sequence[tuple[bool, bool]]) -> None:
        super().__init__("tt.func", None)
        self.symbol = symbol
        self.body = block(len(uses))
        self.operations = []
        for argument, (is_read, is_written) in zip(self.body.arguments, uses):
            # Two stores, since PyTorch takes a lone one as leave to rewrite the kernel around it.
            for name in ["tt.load"] * is_read + ["tt.store"] * 2 * is_written:
                self.operations.append(operation(name, self.body, [argument]))
        self.operations.append(operation("tt.return", self.body))

    def get_num_regions(self) -> int:
        return 1

    def get_region(self, index: int) -> block:
        return self.body

    def get_str_attr(self, name: str) -> str:
        return {"sym_name": self.symbol}[name]

    def verify(self) -> bool:
        return True

    def walk(self, visit: Callable[[operation], None]) -> None:
        for inner in (*self.operations, self):
            visit(inner)


class context:
    """Kiln keeps nothing between compilations."""


def load_dialects(context: context) -> None:
    pass
