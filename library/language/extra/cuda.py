"""Tensor maps that a kernel encodes in memory of its own, as in Triton 3.3; and fp8 conversions."""

import kiln
import kiln.language as tl


@kiln.jit
def _in_first_thread(instruction: tl.constexpr, constraints: tl.constexpr, operands):
    text: tl.constexpr = (
        "{ .reg .pred first; mov.u32 $0, %tid.x; setp.eq.u32 first, $0, 0; @first "
        + instruction
        + "; }"
    )
    tl.inline_asm_elementwise(text, "=r" + constraints, operands, tl.int32, False, 1)


@kiln.jit
def _set_constant(desc_ptr, field: tl.constexpr, value: tl.constexpr):
    _in_first_thread(
        f"tensormap.replace.tile.{field}.global.b1024.b32 [$1], {value}", ",l", (desc_ptr,)
    )


@kiln.jit
def _set(desc_ptr, field: tl.constexpr, ordinal: tl.constexpr, value):
    bits: tl.constexpr = value.dtype.primitive_bitwidth
    _in_first_thread(
        f"tensormap.replace.tile.{field}.global.b1024.b{bits} [$1], {ordinal} $2",
        ",l,l" if bits == 64 else ",l,r",
        (desc_ptr, value),
    )


@kiln.jit
def _encode_map(desc_ptr, base, block_shape, shape, dtype):
    """A map counts its dimensions from the innermost."""
    form: tl.constexpr = tl._tensor_map_form(block_shape, dtype)
    rank: tl.constexpr = len(shape)
    tl.debug_barrier()  # copies through the map that was here have been issued
    tl.store(desc_ptr.to(tl.pointer_type(tl.int32)) + tl.arange(0, 32), 0)
    tl.debug_barrier()
    _set(desc_ptr, "global_address", "", base.to(tl.uint64))
    _set_constant(desc_ptr, "rank", rank - 1)
    stride = tl.full((), dtype.itemsize, tl.int64)
    for ordinal in tl.static_range(rank):
        _set_constant(desc_ptr, "box_dim", f"{ordinal}, {form[0][-1 - ordinal]}")
        _set_constant(desc_ptr, "element_stride", f"{ordinal}, 1")
        _set(desc_ptr, "global_dim", f"{ordinal},", tl.cast(shape[-1 - ordinal], tl.int32))
        if ordinal:
            _set(desc_ptr, "global_stride", f"{ordinal - 1},", stride)
        stride *= shape[-1 - ordinal]
    _set_constant(desc_ptr, "elemtype", dtype.itemsize // 2)
    _set_constant(desc_ptr, "swizzle_mode", tl._log2(form[1] // 16))
    _in_first_thread("fence.proxy.tensormap::generic.release.gpu", "", ())
    tl.debug_barrier()


@kiln.jit
def experimental_device_tensormap_create1d(
    desc_ptr, global_address, load_size, global_size, element_ty
):
    _encode_map(desc_ptr, global_address, (load_size,), (global_size,), element_ty)


@kiln.jit
def experimental_device_tensormap_create2d(
    desc_ptr, global_address, load_size, global_size, element_ty
):
    _encode_map(desc_ptr, global_address, load_size, global_size, element_ty)


@kiln.jit
def experimental_tensormap_fenceproxy_acquire(desc_ptr):
    text: tl.constexpr = "fence.proxy.tensormap::generic.acquire.gpu [$1], 128;"
    tl.inline_asm_elementwise(text, "=r,l", (desc_ptr,), tl.int32, False, 1)


@kiln.jit
def convert_custom_float8_sm80(arg, dst_ty, fp_downcast_rounding=None):
    return arg.to(dst_ty, fp_downcast_rounding)


convert_custom_float8_sm70 = convert_custom_float8_sm80
