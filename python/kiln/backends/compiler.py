"""What to compile for."""

from __future__ import annotations


class GPUTarget(tuple):
    """A chip: ("cuda", 90, 32) or ("hip", "gfx942", 64)."""

    backend = property(lambda self: self[0])
    arch = property(lambda self: self[1])
    warp_size = property(lambda self: self[2])

    def __new__(cls, backend: str, arch: int | str, warp_size: int) -> GPUTarget:
        return super().__new__(cls, (backend, arch, warp_size))

    def __getnewargs__(self) -> tuple[object, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return "GPUTarget(backend={!r}, arch={!r}, warp_size={})".format(*self)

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
