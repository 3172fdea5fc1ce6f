"""A compiled kernel's options, and what the compiler made of it."""

from collections import namedtuple

from ..backends.nvidia.compiler import OPTION_DEFAULTS

_FACTS = (
    "name target backend_name warp_size threads shared global_scratch_size global_scratch_align"
)
KernelMetadata = namedtuple("KernelMetadata", [*_FACTS.split(), *OPTION_DEFAULTS])  # type: ignore[misc]
