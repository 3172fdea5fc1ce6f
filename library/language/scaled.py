"""Products of microscaled matrices.

Where no instruction takes the scales, the operands are widened and scaled, then multiplied.
"""

import kiln
import kiln.language as tl


@kiln.jit
def _swap_last_two(x, swaps):
    return tl.trans(x) if swaps else x


@kiln.jit
def _e2m1_to_half(codes):
    """Placed in an fp16, the exponent and fraction of an e2m1 are too small by 2 ** 14."""
    codes = codes.to(tl.uint16)
    bits = (codes & 7) << 9 | (codes & 8) << 12
    return bits.to(tl.float16, bitcast=True) * 2.0**14


@kiln.jit
def _unpack_e2m1(packed, along_rows):
    tl.static_assert(packed.dtype == tl.uint8, "e2m1 must be packed two to a uint8")
    packed = _swap_last_two(packed, not along_rows)
    halves = tl.interleave(_e2m1_to_half(packed), _e2m1_to_half(packed >> 4))
    return _swap_last_two(halves, not along_rows)


@kiln.jit
def _decode(x, format, packed_along_rows):
    if format == "e2m1":
        return _unpack_e2m1(x, packed_along_rows)
    else:
        tl.static_assert(format in ("e4m3", "e5m2", "bf16", "fp16"), f"invalid format {format}")
        narrow: tl.constexpr = tl.float8e4nv if format == "e4m3" else tl.float8e5
        wide: tl.constexpr = tl.bfloat16 if format == "bf16" else tl.float16
        dtype: tl.constexpr = narrow if format in ("e4m3", "e5m2") else wide
        tl.static_assert(x.dtype == dtype or x.dtype.is_int(), f"{x.dtype} does not hold {format}")
        return x.to(dtype, bitcast=True)


@kiln.jit
def _decode_scale(scale, dtype, fast_math):
    """An integer scale is e8m0: an exponent alone, whose largest code is NaN."""
    if scale.dtype.is_floating():
        return scale.to(dtype)
    else:
        codes = scale.to(tl.uint8)
        factor = tl.maximum(codes.to(tl.int32) << 23, 1 << 22).to(tl.float32, bitcast=True)
        if not fast_math:
            factor = tl.where(codes == 255, float("nan"), factor)
        return factor.to(dtype)


@kiln.jit
def _has_fine_groups(scale, depth):
    return scale is None or scale.numel == 1 or scale.shape[-1] * 16 == depth


@kiln.jit
def _apply_scale(x, scale, group, name, is_rhs, fast_math):
    """Each scale covers `group` neighbours along K. Scales always have K last."""
    if scale is None:
        return x
    elif scale.numel == 1:
        return x * _decode_scale(scale, x.dtype, fast_math)
    else:
        depth: tl.constexpr = x.shape[-2] if is_rhs else x.shape[-1]
        lines: tl.constexpr = x.shape[-1] if is_rhs else x.shape[-2]
        tl.static_assert(
            scale.shape[-2:] == (lines, depth // group),
            f"{name} must be a tensor of shape [{lines}, {depth // group}]. "
            f"Got {[str(extent) for extent in scale.shape]}",
        )
        factors = tl.expand_dims(_decode_scale(scale, x.dtype, fast_math), -1)
        factors = tl.broadcast_to(factors, scale.shape + (group,))
        return x * _swap_last_two(tl.reshape(factors, scale.shape[:-1] + (depth,)), is_rhs)


@kiln.jit
def _narrow(x, format, other_format, packed_along_rows):
    """e2m1 stays packed beside its like, and else becomes e4m3, which holds all its values."""
    if format == "e2m1" and other_format == "e2m1":
        tl.static_assert(x.dtype == tl.uint8, "e2m1 must be packed two to a uint8")
        return x
    else:
        decoded = _decode(x, format, packed_along_rows)
        return decoded.to(tl.float8e4nv) if format == "e2m1" else decoded


@kiln.jit
def dot_scaled(
    lhs,
    lhs_scale,
    lhs_format,
    rhs,
    rhs_scale,
    rhs_format,
    acc=None,
    fast_math=False,
    lhs_k_pack=True,
    rhs_k_pack=True,
    out_dtype=tl.float32,
):
    tl.static_assert(out_dtype == tl.float32, "dot_scaled accumulates in float32")
    tl.static_assert(
        (lhs_k_pack or lhs_format == "e2m1") and (rhs_k_pack or rhs_format == "e2m1"),
        "only e2m1 can be packed along another dimension than K",
    )
    narrow: tl.constexpr = ("e2m1", "e4m3", "e5m2")
    is_native: tl.constexpr = lhs_format in narrow and rhs_format in narrow and lhs_k_pack
    if is_native and rhs_k_pack and lhs_scale is not None and rhs_scale is not None:
        left = _narrow(lhs, lhs_format, rhs_format, True)
        right = _narrow(rhs, rhs_format, lhs_format, False)
        product = tl._dot_with_scales(left, right, acc, lhs_scale, rhs_scale)
        if product is not None:
            return product
    wide: tl.constexpr = tl.float16 if "fp16" in (lhs_format, rhs_format) else tl.bfloat16
    a = _decode(lhs, lhs_format, lhs_k_pack).to(wide)
    b = _decode(rhs, rhs_format, not rhs_k_pack).to(wide)
    depth: tl.constexpr = a.shape[-1]
    is_fine: tl.constexpr = _has_fine_groups(lhs_scale, depth) and _has_fine_groups(
        rhs_scale, depth
    )
    a = _apply_scale(a, lhs_scale, 16 if is_fine else 32, "lhs_scale", False, fast_math)
    b = _apply_scale(b, rhs_scale, 16 if is_fine else 32, "rhs_scale", True, fast_math)
    return tl.dot(a, b, acc, out_dtype=tl.float32)
