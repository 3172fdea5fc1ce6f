"""Compile options, and where the assembler is."""

from __future__ import annotations

import os
import sys

from ... import _kiln, knobs
from ...errors import InvalidValue
from ..compiler import GPUTarget

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Triton 3.3 asked for warp roles with these. Kiln chooses the roles by itself.
WARP_ROLE_OPTIONS = (
    "num_buffers_warp_spec", "num_consumer_groups", "reg_dec_producer", "reg_inc_consumer",
)  # fmt: skip

OPTION_DEFAULTS: dict[str, Any] = {
    "num_warps": 4,
    "num_stages": 3,
    "num_ctas": 1,
    "maxnreg": None,
    "arch": None,
    "enable_fp_fusion": True,
    "default_dot_input_precision": None,
    "debug": False,
    "sanitize_overflow": True,
    "launch_cooperative_grid": False,
    "launch_pdl": False,
    "ptx_options": None,
    "extern_libs": None,
    "ir_override": None,
    # Kiln's own. The code may rest on premises that its launcher checks, which `jit` asks for; and
    # then loads through pointers may become tensor-map copies.
    "checked_launch": False,
    "derived_maps": True,
    "wide_addresses": False,  # offsets and their masks never wrap at 32 bits
    # These steer LLVM or an AMD tuning pass in Triton. They change no result, and are ignored.
    "enable_reflect_ftz": True,
    "ptx_version": None,
    "instrumentation_mode": "",
    "waves_per_eu": None,
    "matrix_instr_nonkdim": None,
    "kpack": None,
    "schedule_hint": None,
    **dict.fromkeys(WARP_ROLE_OPTIONS),
}

# Mirrors include/kiln.h.
DEBUG, NO_FUSION, NO_AUTO_SYNC, NO_LINE_INFO, VERIFY, KEEP_IR, KEEP_REPORT, EJECT = (
    1 << bit for bit in range(8)
)
ALLOW_OVERFLOW, CHECKED_LAUNCH, DERIVED_MAPS, WIDE_ADDRESSES = (1 << bit for bit in range(8, 12))

# Where wheels put a ptxas, from a folder on `sys.path`.
_WHEEL_FOLDERS = (
    "nvidia/cu13/bin",
    "nvidia/cuda_nvcc/bin",
    "triton/backends/nvidia/bin",
    "torch/bin",
)


def wheel_folders() -> str:
    """Where installed wheels keep NVIDIA's programs, between colons."""
    folders = (os.path.join(root, it) for it in _WHEEL_FOLDERS for root in sys.path if root)
    return ":".join(filter(os.path.isdir, folders))


class CUDAOptions:
    """The options of one compilation, as attributes."""

    num_warps: int
    num_stages: int
    num_ctas: int
    extern_libs: Any

    def __init__(self, **given: Any) -> None:
        vars(self).update(OPTION_DEFAULTS, **given)
        for name in ("num_warps", "num_stages", "num_ctas"):
            if not hasattr(getattr(self, name), "__index__"):
                raise TypeError(f"{name} must be an integer, not {getattr(self, name)!r}")
        if self.num_warps < 1 or self.num_warps & (self.num_warps - 1):
            raise InvalidValue(f"num_warps must be a power of 2, not {self.num_warps}")
        if self.num_ctas < 1:
            raise ValueError(f"num_ctas must be positive, not {self.num_ctas}")
        if self.ir_override:
            raise ValueError("ir_override takes Triton's IR, which Kiln does not read")
        self.extern_libs = tuple(dict(self.extern_libs or ()).items())
        if dict(self.extern_libs).keys() - {"libdevice"}:
            raise ValueError("extern_libs takes LLVM bitcode, which Kiln cannot link")

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def flags(self) -> int:
        return (
            DEBUG * bool(self.debug)
            | NO_FUSION * (not self.enable_fp_fusion)
            | NO_AUTO_SYNC * (not knobs.compilation.auto_sync)
            | NO_LINE_INFO * knobs.compilation.disable_line_info
            | ALLOW_OVERFLOW * (not self.sanitize_overflow)
            | CHECKED_LAUNCH * self.checked_launch
            | DERIVED_MAPS * (self.checked_launch and self.derived_maps)
            | WIDE_ADDRESSES * bool(self.wide_addresses)
            | VERIFY * knobs.compilation.verify
        )

    def toolchain(self) -> _kiln.Toolchain:
        if self.backend_name != "cuda":
            return None, None, knobs.cache.dir, None
        return knobs.nvidia.ptxas_path, wheel_folders(), knobs.cache.dir, self.ptx_options

    def hash(self) -> str:
        from hashlib import sha256

        return sha256(repr(sorted(vars(self).items())).encode()).hexdigest()


class CUDABackend:
    """Kiln's one compiler, set up for a target."""

    def __init__(self, target: GPUTarget) -> None:
        self.target = target
        self.binary_ext = "cubin" if target.backend == "cuda" else "hsaco"

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return target.backend in ("cuda", "hip")

    def parse_options(self, opts: dict[str, Any]) -> CUDAOptions:
        """Takes the options among `opts`, and ignores the rest."""
        arch = opts.get("arch") or knobs.runtime.override_arch or self.target.name.replace("_", "")
        target = GPUTarget.named(arch)
        settings = {
            "num_stages": OPTION_DEFAULTS["num_stages"] if target.backend == "cuda" else 2,
            "enable_fp_fusion": knobs.language.default_fp_fusion,
            "default_dot_input_precision": knobs.language.fp32_default,
            "ptx_options": knobs.nvidia.ptxas_options,
            "backend_name": target.backend,
            "arch": arch,
            "warp_size": target.warp_size,
        }
        given = {
            name: it for name, it in opts.items() if name in OPTION_DEFAULTS and it is not None
        }
        return CUDAOptions(**settings | given)

    def hash(self) -> str:
        return f"kiln-{_kiln.version}-{self.target.name}"

    # PyTorch calls the rest on its way to `ASTSource.make_ir`, which needs none of it.

    @staticmethod
    def parse_attr(letters: str) -> list[list[Any]]:
        return [["tt.divisibility", 16]] if "D" in letters else []

    def load_dialects(self, context: object) -> None:
        pass

    def get_codegen_implementation(self, options: object) -> dict[str, Any]:
        return {}

    def get_module_map(self) -> dict[str, Any]:
        return {}
