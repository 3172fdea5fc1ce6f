"""A random kernel while it is being written: its statements, values and arguments."""

import contextlib
import math
import random
from dataclasses import dataclass, field, replace

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
NUMBERS = INTEGERS + FLOATS
COMMON = ["int32", "int32", "float32", "float32", "float16", "int1"]
TARGETS = ["sm_80", "sm_86", "sm_89", "sm_90", "sm_90", "sm_90", "sm_100", "sm_120", "gfx942"]
TILES = (1, 2, 3)  # their ranks
MAX_ELEMENTS = 4096
COUNT_OF_PROGRAMS = "(tl.num_programs(0) * tl.num_programs(1) * tl.num_programs(2))"
NUMBER_OF_PROGRAM = (
    "((tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0)"
    " + tl.program_id(0))"
)
RULES = {}


def rule(weight):
    """Registers a function that adds a few statements to a program. It is chosen by its weight."""
    return lambda function: RULES.setdefault(function, weight) and function


def item_bytes(dtype):
    return 1 if dtype.startswith("float8") else max(int(dtype.lstrip("buintfloa")) // 8, 1)


@dataclass(frozen=True)
class Value:
    text: str
    shape: tuple
    dtype: str

    def __format__(self, _):
        return self.text


@dataclass
class Statement:
    """Lines that stand or fall together. With a body, they open a block."""

    lines: list
    body: list | None = None

    def text(self, indent):
        own = "".join(f"{indent}{line}\n" for line in self.lines)
        if self.body is None:
            return own
        inner = indent + "    "
        return own + ("".join(it.text(inner) for it in self.body) or f"{inner}pass\n")


@dataclass(frozen=True)
class Buffer:
    dtype: str
    is_small: bool = False  # holds whole numbers whose sums and products are exact
    is_aligned: bool = True
    is_approximate: bool = False
    descriptor: tuple | None = None  # shape, strides, block and padding, if it is passed as one

    def __repr__(self):
        return f"*{self.dtype}{self.descriptor or ':16' * self.is_aligned}"


@dataclass(frozen=True)
class Alias:
    """A second argument for the memory of a Buffer."""

    name: str


@dataclass
class Scope:
    statements: list = field(default_factory=list)
    values: list = field(default_factory=list)


def broadcasts(shape, to):
    return len(shape) <= len(to) and all(a in (1, b) for a, b in zip(shape[::-1], to[::-1]))


class Program(random.Random):
    def __init__(self, seed, target=None):
        super().__init__(seed)
        self.data_seed = seed
        # Some kernels are sized for warpgroups and the copy engine, which chance seldom reaches.
        self.is_large = self.chance(0.2)
        drawn = self.choice(TARGETS + ["sm_90", "sm_90", "sm_100"] * 3 * self.is_large)
        self.target = target or drawn
        # Rules number the programs in one line, whatever the shape of the grid.
        self.grid_shape = self.choice([(1,)] * 4 + [(2,), (2,), (3,), (3,), (1, 3), (2, 1, 2)])
        self.is_crowded = self.is_large and self.chance(0.02)  # more programs than fit at once
        if self.is_crowded:
            self.grid_shape = self.choice([(270,), (3, 90)])
        self.grid = math.prod(self.grid_shape)
        # And some for a multiprocessor of their own.
        self.is_huge = self.is_large and not self.is_crowded and self.chance(0.25)
        warps = [8] if self.is_huge else [4, 4, 8] if self.is_large else [1, 2, 4, 4, 4, 8, 16]
        self.options = {
            "num_warps": self.choice(warps),
            "num_stages": self.randint(1, 4),
            "enable_fp_fusion": self.chance(0.5),
            "debug": self.chance(0.2),
            "sanitize_overflow": False,
            "checked_launch": self.chance(0.85),
            "derived_maps": self.chance(0.85),
            "wide_addresses": self.chance(0.1),
        }
        odd = [3, 5, 12, 24, 33, 48, 80, 96, 176, self.randint(1, 800)] * self.chance(0.4)
        self.extents = self.choices([1, 2, 4, 8, 16, 16, 32, 32, 64, 64, 128, 256, *odd * 2], k=3)
        self.dtypes = [self.choice(COMMON), *self.choices(COMMON + INTEGERS + FLOATS, k=2)]
        # Faults hide in combinations, which are likelier where a few rules get most of the turns.
        self.weights = [weight * self.choice([0.1, 1, 1, 4]) for weight in RULES.values()]
        self.arguments = {}
        self.scopes = [Scope()]
        self.functions = []
        self.returns = None  # a value like the result of the function that is being written
        self.used = set()
        self.names = 0

    def source(self):
        kernel = Statement(["@kiln.jit", "def kernel(ARGUMENTS):"], self.scopes[0].statements)
        text = "\n".join(function.text("") for function in (*self.functions, kernel))
        if len(self.grid_shape) > 1:
            text = text.replace("tl.num_programs(0)", COUNT_OF_PROGRAMS)
            text = text.replace("tl.program_id(0)", NUMBER_OF_PROGRAM)
        return text.replace("ARGUMENTS", ", ".join(self.arguments))

    def chance(self, probability):
        return self.random() < probability

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def argument(self, value):
        """Adds an integer, a Buffer or an Alias, and returns the parameter's name."""
        name = self.fresh("n" if isinstance(value, int) else "p")
        self.arguments[name] = value
        return name

    def integer(self, value):
        """A number as the kernel may meet it: as a literal or as an argument."""
        return self.argument(value) if self.chance(0.5) else f"({value})"

    def integers(self, values):
        return f"[{', '.join(map(self.integer, values))}]"

    def descriptor(self, buffer, shape, strides, block, padding="zero"):
        """Made by the host or in the kernel."""
        if self.chance(0.5):
            return self.argument(replace(buffer, descriptor=(shape, strides, list(block), padding)))
        name = self.fresh("d")
        layout = f"{self.integers(shape)}, {self.integers(strides[:-1])} + [1], {list(block)}"
        self.emit(
            f"{name} = tl.make_tensor_descriptor({self.argument(buffer)}, {layout}, '{padding}')"
        )
        return name

    def function(self, parameters, *lines):
        """Adds a jit function, and returns its name."""
        name = self.fresh("f")
        self.functions.append(
            Statement(["@kiln.jit", f"def {name}({parameters}):"], [Statement(lines)])
        )
        return name

    def emit(self, *lines):
        self.scopes[-1].statements.append(Statement(list(lines)))

    def add(self, name, shape, dtype):
        self.scopes[-1].values.append(Value(name, tuple(shape), dtype))
        return self.scopes[-1].values[-1]

    def define(self, text, shape, dtype):
        name = self.fresh("v")
        self.emit(f"{name} = tl.cast({text}, tl.{dtype})")
        return self.add(name, shape, dtype)

    @contextlib.contextmanager
    def block(self, *lines):
        scope = Scope()
        self.scopes[-1].statements.append(Statement(list(lines), scope.statements))
        self.scopes.append(scope)
        yield
        self.scopes.pop()

    def visible(self):
        return [value for scope in self.scopes for value in scope.values]

    def recent(self, values):
        """Prefers late values, which makes long chains."""
        value = values[max(self.randrange(len(values)), self.randrange(len(values)))]
        self.used.add(value.text)
        return value

    def any_shape(self, ranks=(0, 1, 1, 2, 2, 2, 2, 3)):
        shape = self.choices(self.extents, k=self.choice(ranks))
        while math.prod(shape) > MAX_ELEMENTS:
            shape[shape.index(max(shape))] = self.choice([2, 8, 16])
        return tuple(shape)

    def any_dtype(self, among=None):
        return self.choice([it for it in self.dtypes if not among or it in among] or among)

    def any_fp8(self):
        return self.choice(["float8e5"] + ["float8e4nv"] * (self.target not in ("sm_80", "sm_86")))
