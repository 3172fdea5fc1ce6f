"""Rules for branches, loops and calls."""

import re

from .operands import convert, mask, operand, store, subject, whole_operand
from .program import RULES, rule


@rule(1)
def promise(p):
    x = f"({convert(subject(p, ranks=(0,)), 'int32')} & 15)"
    never = f"if {x} > 15: tl.device_print('never', {x})"
    p.options["debug"] |= p.chance(0.7)
    p.emit(p.choice([f"tl.assume({x} >= 0)", f"tl.device_assert({x} < 16)", never]))


def condition(p):
    x = f"({operand(p, (), 'int32')} & 7)"
    low = p.integer(p.randrange(4))
    return p.choice(
        [
            f"{x} > {low}",
            f"{x} % 2 == 0",
            f"{low} <= {x} < 6",
            f"{x} in (1, 2, 5)",
            f"{x} not in {{0, 3}}",
        ]
    )


def update(p):
    """Changes a variable of an outer block."""
    outer = [value for scope in p.scopes[:-1] for value in scope.values if value.text[0] == "v"]
    if not outer:
        return
    x = p.choice(outer)
    y = operand(p, x.shape, x.dtype)
    forms = [
        f"tl.where({mask(p, x.shape)}, {x}, {y})",
        f"{x} {'^' if x.dtype == 'int1' else '+'} {y}",
    ]
    p.emit(f"{x} = {p.choice([*forms, forms[1], whole_operand(p, x.shape, x.dtype)])}")
    p.used.discard(x.text)


def fill_block(p, size):
    for _ in range(size):
        p.choices(list(RULES), p.weights)[0](p)
        if len(p.scopes) > 1 and p.chance(0.6):
            update(p)
    for value in list(p.scopes[-1].values):
        if value.text not in p.used and value.text[0] == "v":
            store(p, value)


@rule(2)
def branch(p):
    if len(p.scopes) > 3:
        return
    with p.block(f"if {condition(p)}:"):
        fill_block(p, p.randint(1, 3))
    if p.chance(0.5):
        with p.block("else:"):
            fill_block(p, p.randint(1, 2))


def leave_function(p):
    like = p.returns
    p.emit(f"return {whole_operand(p, like.shape, like.dtype)}" if like else "return")


def maybe_leave(p):
    if p.chance(0.25):
        with p.block(f"if {condition(p)}:"):
            if p.chance(0.3):
                update(p)
            if p.chance(0.25):
                leave_function(p)
            else:
                p.emit(p.choice(["break", "continue"]))


def loop_header(p, index):
    start, step = p.randint(-2, 3), p.choice([1, 1, 1, 2, -1, -2])
    stop = start + step * p.choice([0, 1, 2, 3, 3, 5])
    bounds = ", ".join(map(p.integer, (start, stop, step)))
    if p.chance(0.2):
        test = f"{index} {'<' if step > 0 else '>'} {p.integer(stop)}"
        return [f"{index} = tl.cast({start}, tl.int32)", f"while {test}:", f"    {index} += {step}"]
    if p.chance(0.1):
        return [
            f"for k in tl.static_range({p.randint(0, 2)}):",
            f"    {index} = tl.cast(k, tl.int32)",
        ]
    if p.chance(0.1):
        pairs = f"enumerate(zip(({start}, {p.integer(stop)}), ({p.integer(step)}, 1, 2)))"
        return [f"for k, (a, b) in {pairs}:", f"    {index} = tl.cast(a + b * k, tl.int32)"]
    option = p.choice(["", "", ", num_stages=3", ", loop_unroll_factor=2", ", flatten=True"])
    return [f"for {index} in tl.range({bounds}{option}):"]


@rule(3)
def loop(p):
    if len(p.scopes) > 2:
        return
    index = p.fresh("i")
    with p.block(*loop_header(p, index)):
        p.add(index, (), "int32")
        maybe_leave(p)
        fill_block(p, p.randint(1, 4))
        maybe_leave(p)


@rule(1)
def call(p):
    if len(p.scopes) > 1:
        return
    like, name = subject(p), p.fresh("f")
    outer = [value.text for value in p.visible()]
    with p.block("@kiln.jit"):
        p.returns = like
        loop(p)
        fill_block(p, p.randint(0, 2))
        leave_function(p)
        p.returns = None
    function = p.scopes[-1].statements.pop()
    named = set(re.findall(r"\w+", function.text("")))
    signature = f"{name}({''.join(f'{it}, ' for it in outer if it in named)}ARGUMENTS)"
    function.lines.append(f"def {signature}:")
    p.functions.append(function)
    p.define(signature, like.shape, like.dtype)
