"""`compile`, and the kernel that it returns."""

from __future__ import annotations

import os
from _collections_abc import Mapping
from time import perf_counter
from types import SimpleNamespace

from .. import _kiln, knobs
from ..backends.compiler import GPUTarget
from ..backends.nvidia.compiler import EJECT, KEEP_IR, KEEP_REPORT, CUDABackend, CUDAOptions
from ..runtime.driver import driver
from ..runtime.errors import PTXASError
from .errors import CompilationError
from .source import ASTSource

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from os import PathLike
    from typing import Any

__all__ = ["ASTSource", "CompiledKernel", "GPUTarget", "LazyDict", "compile", "make_backend"]


def max_shared_mem(device: int) -> int:
    """The bytes of shared memory that one block may use."""
    return driver.active.utils.get_device_properties(device)["max_shared_mem"]


def make_backend(target: GPUTarget) -> CUDABackend:
    if not CUDABackend.supports_target(target):
        raise ValueError(f"Kiln has no back end for {target}")
    return CUDABackend(target)


def compile(
    src: ASTSource, target: GPUTarget | None = None, options: dict[str, Any] | None = None
) -> CompiledKernel:
    """Compiles for a target, by default the current device's. It needs no GPU and no assembler."""
    if not isinstance(src, ASTSource):
        raise TypeError("compile takes an ASTSource: Kiln does not read Triton's IR files")
    if target is None or target.backend == "cpu":
        target = driver.active.get_current_target()
    # `torch.compile` launches through `run`, which checks premises, unless it exports `asm`.
    is_inductors = str(src.fn.__module__).startswith("torch._inductor.")
    parsed = make_backend(target).parse_options({"checked_launch": is_inductors} | (options or {}))
    target = GPUTarget.named(parsed.arch)
    start = perf_counter()
    kernel = CompiledKernel(src, _translate(src, target, parsed), target, parsed, is_inductors)
    if knobs.compilation.listener:
        times = knobs.CompileTimes(int((perf_counter() - start) * 1e6))
        knobs.compilation.listener(
            src=src,
            metadata=kernel.metadata._asdict(),
            metadata_group={},
            times=times,
            cache_hit=False,
        )
    return kernel


def _translate(src: ASTSource, target: GPUTarget, options: CUDAOptions, flags: int = 0) -> bytes:
    from .._host import Host

    function = src.fn
    for it in function.params:
        if it.is_constexpr and (it.do_not_specialize or it.do_not_specialize_on_alignment):
            cause = f"{it.name} marked as constexpr and listed in do_not_specialize"
            path, line = function.file_name, function.def_file_line_number
            raise CompilationError.at((path, line, 1), cause, f"{path}:{line}:1: error: {cause}")
    name = function.repr(_named_specialization(src)).rpartition(".")[2]
    with Host(function, src.arguments(), options) as host:
        try:
            image = _kiln.compile(
                host,
                name,
                target.name,
                options.num_warps,
                max(options.num_stages, 1),
                options.num_ctas,
                options.maxnreg or 0,
                options.flags() | flags,
                options.default_dot_input_precision,
            )
        except CompilationError as error:
            if host.exception is not None and not isinstance(host.exception, Exception):
                raise host.exception from None
            error.src = function.src
            inner = error.retell(host.describe_place)
            raise error.with_traceback(None) from host.exception or inner
    for place, record in host.globals_read.items():
        function.used_global_vals.setdefault(place, record)
    return image


def _named_specialization(src: ASTSource) -> SimpleNamespace:
    """What the `repr` option of `jit` is given."""
    names = src.fn.arg_names
    constants = {names[path[0]]: value for path, value in src.constants.items() if len(path) == 1}
    return SimpleNamespace(constants=constants, signature=src.signature)


class LazyDict:
    """What launch hooks are given. A kernel's `launch_metadata` runs only if they call `get`."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.extras: list[tuple[Callable[..., dict[str, Any]], Sequence[Any]]] = []

    def add(self, func: Callable[..., dict[str, Any]], args: Sequence[Any]) -> None:
        self.extras.append((func, args))

    def get(self) -> dict[str, Any]:
        while self.extras:
            func, args = self.extras.pop(0)
            self.data = self.data | func(*args)
        return self.data


class Stages(Mapping):
    """A kernel's forms by name. All but the compiler's own output are made on first use."""

    def __init__(
        self, src: ASTSource, image: bytes, code: str, target: GPUTarget, options: CUDAOptions
    ) -> None:
        self._src = src
        self._image = image
        self._target = target
        self._options = options
        self._names = (
            ("ptx", "cubin", "ir") if target.backend == "cuda" else ("llir", "hsaco", "ir")
        )
        self._made: dict[str, Any] = {self._names[0]: code}

    def __getitem__(self, name: str) -> Any:
        # Kiln has one tile IR where Triton has two.
        name = "ir" if name in ("ttir", "ttgir") else name
        if name == "sass" and "cubin" in self:  # not listed, since it needs one more program
            from ..tools.disasm import get_sass

            return get_sass(self["cubin"])
        if name not in self._names:
            raise KeyError(f"a kernel has {', '.join(self._names)}, but no {name}")
        if name not in self._made:
            self._made[name] = (
                _kiln.describe(self.translate_again(KEEP_IR))["ir"]
                if name == "ir"
                else _kiln.assemble(self._image, self._options.toolchain())[0]
            )
        return self._made[name]

    def translate_again(self, flags: int) -> bytes:
        return _translate(self._src, self._target, self._options, flags)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class _Assembly:
    """The assembler's work on the code that a launch loads."""

    def __init__(self, image: bytes, options: CUDAOptions) -> None:
        self.image = image
        self.options = options
        self.resources: tuple[int, int] | None = None
        self.made_by: _kiln.Toolchain | None = None

    def toolchain(self) -> _kiln.Toolchain:
        """Only the one that made the binary finds it, and a worker's is not its parent's."""
        if self.made_by and (self.made_by[0] is None or os.path.exists(self.made_by[0])):
            return self.made_by
        return self.options.toolchain()

    def finish(self) -> tuple[int, int]:
        """Leaves the binary in the disk cache. Returns a thread's registers and spilled bytes."""
        if self.resources is None:
            toolchain = self.toolchain()
            try:
                self.resources = _kiln.assemble(self.image, toolchain)[1:]
                self.made_by = toolchain
            except PTXASError:  # loading reports it, or has the driver compile the PTX
                return 0, 0
        return self.resources

    def __getstate__(self) -> dict[str, Any]:
        """A worker process does the slow part before it sends a kernel back."""
        if knobs.runtime.device != "sim":
            self.finish()
        return vars(self)


class CompiledKernel:
    """A compiled kernel. It holds no pointers until it is loaded, on the device current then.

    `kernel[grid](*args)` launches it, with a value for each parameter of its function. Where
    `is_exported`, `asm` and `metadata` are of code that any launcher may launch.
    """

    module: Any = None
    function: int | None = None

    def __init__(
        self,
        src: ASTSource,
        image: bytes,
        target: GPUTarget,
        options: CUDAOptions,
        is_exported: bool = False,
    ) -> None:
        from ._metadata import KernelMetadata

        shown, facts = image, _kiln.describe(image)
        if is_exported and facts["has_fallback"]:
            unchecked = CUDAOptions(**vars(options) | {"checked_launch": False})
            shown = _translate(src, target, unchecked)
            facts = _kiln.describe(shown)
        self.src = src
        self.name = facts["name"]
        self.image = image
        self.remarks = facts.pop("remarks")
        self.uses = facts.pop("uses")  # (is read, is written) for each run-time argument
        self.asm = Stages(src, shown, facts.pop("code"), target, options)
        del facts["ir"], facts["has_fallback"]
        facts |= vars(options) | {"target": target}
        if not options.checked_launch or is_exported:  # other launchers size the block by this
            facts["num_warps"] = facts["threads"] // target.warp_size
        self.metadata: Any = KernelMetadata(**facts)
        self.packed_metadata = (facts["num_warps"], options.num_ctas, facts["shared"])
        self._assembly = _Assembly(image, options)
        self._presences = src.presences()

    @property
    def hash(self) -> str:
        from hashlib import sha256

        return sha256(self.image).hexdigest()

    @property
    def kernel(self) -> bytes:
        return self.asm["cubin" if "cubin" in self.asm else "hsaco"]

    def inspect(self, path: str | PathLike[str] | None = None) -> str:
        """Returns an HTML page that shows the kernel's inside, and writes it to `path`."""
        image = self.asm.translate_again(KEEP_REPORT)
        page = _kiln.inspect(image, self._assembly.toolchain())
        if path is not None:
            with open(path, "w", encoding="utf-8") as file:
                file.write(page)
        return page

    def eject(self) -> str:
        """Returns what Kiln planned for the kernel, as the source of a module in Gluon."""
        return _kiln.describe(self.asm.translate_again(EJECT))["ir"]

    def _init_handles(self) -> None:
        if self.module is not None:
            return
        self._announce(knobs.runtime.kernel_load_start_hook)
        self.module = _kiln.load(
            driver.active.open(driver.active.get_current_device()),
            self.image,
            self._assembly.toolchain(),
            self._presences,
            self.metadata.launch_cooperative_grid,
            self.metadata.launch_pdl,
        )
        self.function = self.module.properties()[0]
        self._announce(knobs.runtime.kernel_load_end_hook)

    def _announce(self, hook: Any) -> None:
        if getattr(hook, "calls", hook):
            hook(self.module, self.function, self.name, {}, self.hash)

    def _resources(self) -> tuple[int, int, int]:
        """Returns a thread's registers and spilled words, and the most threads in a block."""
        self._init_handles()
        _, registers, local_bytes, max_threads = self.module.properties()
        if not registers:  # the simulator has none, so ask the assembler if there is one
            registers, local_bytes = self._assembly.finish()
        return registers, local_bytes // 4, max_threads

    n_regs = property(lambda self: self._resources()[0])
    n_spills = property(lambda self: self._resources()[1])
    n_max_threads = property(lambda self: self._resources()[2])

    @property
    def fallback_launches(self) -> int:
        """How many launches broke a premise of this code, and ran slower code that has none."""
        return 0 if self.module is None else self.module.fallback_launches()

    @property
    def run(self) -> Callable[..., None]:
        self._init_handles()
        return self.module.run

    def launch_metadata(self, grid: Any, stream: int, *args: Any) -> LazyDict | None:
        enter, leave = knobs.runtime.launch_enter_hook, knobs.runtime.launch_exit_hook
        if not (getattr(enter, "calls", enter) or getattr(leave, "calls", leave)):
            return None
        metadata = LazyDict({"name": self.name, "function": self.function, "stream": stream})
        if describe := self.src.fn.launch_metadata:
            metadata.add(describe, (grid, self.metadata, dict(zip(self.src.fn.arg_names, args))))
        return metadata

    def _launch(self, grid: Sequence[int], stream: int, args: Sequence[Any]) -> None:
        self.run(
            *(*grid, 1, 1)[:3],
            stream,
            self.function,
            self.packed_metadata,
            self.launch_metadata(grid, stream, *args),
            knobs.runtime.launch_enter_hook,
            knobs.runtime.launch_exit_hook,
            *args,
        )

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        def launch(*args: Any, stream: int | None = None) -> None:
            if stream is None:
                stream = driver.active.get_current_stream(driver.active.get_current_device())
            self._launch(grid, stream, args)

        return launch

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"module": None, "function": None}
