"""Kiln has no interpreter. With `TRITON_INTERPRET=1` kernels are compiled, and simulated."""


class InterpretedFunction:
    """No function is one of these. Libraries import the class to ask."""
