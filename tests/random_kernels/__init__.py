"""Seeded random kernels, each compared with the same text run on NumPy.

PYTHONPATH=python:tests python -m random_kernels --help
"""

from . import arithmetic, control, memory, products, reductions, shapes  # noqa: F401 (their rules)
from .program import Program


def generate(seed, target=None):
    """Without a target, the seed chooses one."""
    p = Program(seed, target)
    p.argument(0)
    if p.is_crowded:
        products.product_loop(p)
    elif p.is_large:
        for _ in range(p.choice([1, 1, 2, 3])):
            p.choice(products.LOOPS)(p)
    control.fill_block(
        p, 0 if p.is_crowded else p.randint(0, 3) if p.is_large else p.randint(2, 10)
    )
    return p
