"""The names of CUDA's libdevice, served by Kiln's own math."""

from .numerics.bessel import cyl_bessel_i0, cyl_bessel_i1, j0, j1, jn, y0, y1, yn
from .numerics.conversions import (
    float2int_rd,
    float2int_rn,
    float2int_ru,
    float2int_rz,
    float2ll_rd,
    float2ll_rn,
    float2ll_ru,
    float2ll_rz,
    float2uint_rd,
    float2uint_rn,
    float2uint_ru,
    float2uint_rz,
    float2ull_rd,
    float2ull_rn,
    float2ull_ru,
    float2ull_rz,
    int2float_rd,
    int2float_rn,
    int2float_ru,
    int2float_rz,
    ll2double_rd,
    ll2double_rn,
    ll2double_ru,
    ll2double_rz,
)
from .numerics.directed import (
    add_rd,
    add_rn,
    add_ru,
    add_rz,
    div_rd,
    div_rn,
    div_ru,
    div_rz,
    fma_rd,
    fma_rn,
    fma_ru,
    fma_rz,
    mul_rd,
    mul_rn,
    mul_ru,
    mul_rz,
    rcp_rd,
    rcp_rn,
    rcp_ru,
    rcp_rz,
    sqrt_rd,
    sqrt_rn,
    sqrt_ru,
    sqrt_rz,
    sub_rd,
    sub_rn,
    sub_ru,
    sub_rz,
)
from .numerics.error import erf, erfc, erfcinv, erfcx, erfinv, normcdf, normcdfinv
from .numerics.exact import (
    abs,
    ceil,
    copysign,
    fdim,
    finitef,
    floor,
    fmod,
    ilogb,
    isinf,
    isnan,
    ldexp,
    llrint,
    llround,
    logb,
    nextafter,
    remainder,
    rint,
    round,
    saturatef,
    signbit,
    trunc,
)
from .numerics.exponential import cosh, exp, exp2, exp10, expm1, sinh, tanh
from .numerics.fast import (
    fast_cosf,
    fast_dividef,
    fast_exp10f,
    fast_expf,
    fast_log2f,
    fast_log10f,
    fast_logf,
    fast_powf,
    fast_sinf,
    fast_tanf,
    fast_tanhf,
    rcp64h,
)
from .numerics.gamma import lgamma, tgamma
from .numerics.integers import (
    brev,
    byte_perm,
    clz,
    double2hiint,
    double2loint,
    double_as_longlong,
    ffs,
    float_as_int,
    hadd,
    hiloint2double,
    int_as_float,
    longlong_as_double,
    mul24,
    mulhi,
    popc,
    rhadd,
    sad,
)
from .numerics.logarithm import acosh, asinh, atanh, log, log1p, log2, log10, pow
from .numerics.roots import (
    cbrt,
    hypot,
    norm3d,
    norm4d,
    rcbrt,
    rhypot,
    rnorm3d,
    rnorm4d,
    rsqrt,
    rsqrt_rn,
    sqrt,
)
from .numerics.trigonometric import acos, asin, atan, atan2, cos, cospi, sin, sinpi, tan

fma = fma_rn
isfinited = finitef
nearbyint = rint
scalbn = ldexp
float_as_uint = float_as_int
uint_as_float = int_as_float

# One function serves every type of source.
double2float_rd = int2float_rd
double2float_rn = int2float_rn
double2float_ru = int2float_ru
double2float_rz = int2float_rz
double2int_rd = float2int_rd
double2int_rn = float2int_rn
double2int_ru = float2int_ru
double2int_rz = float2int_rz
double2ll_rd = float2ll_rd
double2ll_rn = float2ll_rn
double2ll_ru = float2ll_ru
double2ll_rz = float2ll_rz
double2uint_rd = float2uint_rd
double2uint_rn = float2uint_rn
double2uint_ru = float2uint_ru
double2uint_rz = float2uint_rz
double2ull_rd = float2ull_rd
double2ull_rn = float2ull_rn
double2ull_ru = float2ull_ru
double2ull_rz = float2ull_rz
int2double_rn = ll2double_rn
ll2float_rd = int2float_rd
ll2float_rn = int2float_rn
ll2float_ru = int2float_ru
ll2float_rz = int2float_rz
uint2double_rn = ll2double_rn
uint2float_rd = int2float_rd
uint2float_rn = int2float_rn
uint2float_ru = int2float_ru
uint2float_rz = int2float_rz
ull2double_rd = ll2double_rd
ull2double_rn = ll2double_rn
ull2double_ru = ll2double_ru
ull2double_rz = ll2double_rz
ull2float_rd = int2float_rd
ull2float_rn = int2float_rn
ull2float_ru = int2float_ru
ull2float_rz = int2float_rz
