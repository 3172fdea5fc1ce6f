"""What to compile for."""

from __future__ import annotations

from collections import namedtuple


class GPUTarget(namedtuple("GPUTarget", "backend arch warp_size")):
    """A chip: ("cuda", 90, 32) or ("hip", "gfx942", 64)."""

    @classmethod
    def named(cls, arch: str) -> GPUTarget:
        """From the `arch` option: "sm90" or "gfx942"."""
        if (number := arch.removeprefix("sm").removeprefix("_")).isdigit():
            return cls("cuda", int(number), 32)
        return cls("hip", arch, 64)

    @property
    def name(self) -> str:
        """As `KILN_TARGET` spells it."""
        return f"sm_{self.arch}" if self.backend == "cuda" else str(self.arch)
