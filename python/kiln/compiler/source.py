"""A jit function with the types and constants to compile it for."""

from __future__ import annotations

from ..language._constexpr import _unwrap_if_constexpr
from ..language._native import record_classes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.parameters import Path


class Argument:
    """A kernel's run-time argument: its type as a signature spells it, and what is known of it.

    A negative divisor is only likely.
    """

    def __init__(self, text: str, divisor: int) -> None:
        self.text = text
        self.divisor = divisor
        self.layout = None
        if text.startswith("tensordesc") and "]," in text:
            block, _, layout = text.removesuffix(">").partition("],")
            rank = ""
            if layout.startswith("input_rank="):
                rank, _, layout = layout.partition(",")
            self.text = f"{block}],{rank}>" if rank else f"{block}]>"
            self.layout = _parse_layout(layout.strip())


def _parse_layout(text: str) -> Any:
    """Reads a layout's `repr`, which may hold only literals and layouts."""
    import ast

    def evaluate(node: ast.expr) -> Any:
        if not isinstance(node, ast.Call):
            return ast.literal_eval(node)
        name = ast.unparse(node.func)
        if name not in record_classes:
            raise ValueError(f"{name} is not a layout")
        keywords = {str(keyword.arg): evaluate(keyword.value) for keyword in node.keywords}
        return record_classes[name](*map(evaluate, node.args), **keywords)

    return evaluate(ast.parse(text, mode="eval").body)


class ASTSource:
    """What `compile` takes.

    `signature` maps parameters' names to types such as "*fp32", "i32" or "constexpr", or to tuples
    of them. `constexprs` maps names or paths to values, and `attrs` maps paths to
    `[["tt.divisibility", 16]]`. A path is `(i,)` for parameter i, and `(i, j)` for its item j.
    """

    def __init__(
        self,
        fn: Any,
        signature: dict[str, Any],
        constexprs: dict[Any, Any] | None = None,
        attrs: dict[Path, Any] | None = None,
    ) -> None:
        if not all(isinstance(name, str) for name in signature):
            raise TypeError("Signature keys must be string")
        self.fn = fn
        self.name = fn.__name__
        self.signature = signature
        self.attrs = attrs or {}
        self._likely_divisors: dict[Path, int] = {}  # from the launch that is being compiled
        self.constants = {self._path(key): value for key, value in (constexprs or {}).items()}

    def _path(self, key: str | Path) -> Path:
        if isinstance(key, str) and key not in self.fn.arg_names:
            raise ValueError(f"{self.name} has no parameter {key!r}")
        return (self.fn.arg_names.index(key),) if isinstance(key, str) else key

    def hash(self) -> str:
        from hashlib import sha256

        constants = [getattr(it, "cache_key", it) for _, it in sorted(self.constants.items())]
        parts = (self.fn.cache_key, self.signature, constants, self.attrs)
        return sha256(repr(parts).encode()).hexdigest()

    def make_ir(
        self, target: Any, options: Any, codegen_fns: object, module_map: object, context: object
    ) -> Any:
        """Returns what PyTorch takes for the kernel's IR: see `kiln._C.libtriton.ir`."""
        from .._C.libtriton import ir
        from .compiler import compile

        kernel = compile(self, target, vars(options) | {"num_stages": 1})
        arguments = [it for it in self.arguments() if isinstance(it, Argument)]
        uses = []
        for argument, use in zip(arguments, kernel.uses, strict=True):
            # In Triton's IR a descriptor is followed by its extents and strides.
            rank = argument.text.count(",") + 1 if argument.text.startswith("tensordesc") else 0
            uses += [use, *[(False, False)] * 2 * rank]
        return ir.module(self.name, uses)

    def arguments(self) -> list[Any]:
        """Returns, for each parameter, a constant, an `Argument`, or a tuple of those."""
        for name in self.signature:
            self._path(name)
        return [
            self._argument(name, self.signature.get(name), (i,))
            for i, name in enumerate(self.fn.arg_names)
        ]

    def _argument(self, name: str, kind: Any, path: Path) -> Any:
        if path in self.constants:
            return _unwrap_if_constexpr(self.constants[path])
        if isinstance(kind, (tuple, list)):
            items = [self._argument(name, it, (*path, i)) for i, it in enumerate(kind)]
            return kind._make(items) if hasattr(kind, "_make") else tuple(items)
        if kind in (None, "constexpr"):
            if len(path) == 1 and name in self.fn.defaults:
                return self.fn.defaults[name]
            if kind is None:
                raise ValueError(f"parameter {name!r} has neither a type nor a value")
            return None
        if not isinstance(kind, str):
            raise TypeError(f"the type of parameter {name!r} must be a string, not {kind!r}")
        divisor = dict(self.attrs.get(path, ())).get("tt.divisibility")
        return Argument(kind, divisor or -self._likely_divisors.get(path, 0))

    def presences(self) -> tuple[tuple[str, Any, bool], ...]:
        """Says which parameters and items exist at run time, and which are declared constexpr."""

        def presence(kind: Any, path: Path) -> Any:
            if isinstance(kind, (tuple, list)) and path not in self.constants:
                return tuple(presence(it, (*path, i)) for i, it in enumerate(kind))
            return path not in self.constants and kind not in (None, "constexpr")

        return tuple(
            (it.name, presence(self.signature.get(it.name), (it.num,)), it.is_constexpr)
            for it in self.fn.params
        )
