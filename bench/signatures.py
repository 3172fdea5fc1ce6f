"""The yardstick's kernels as its workloads specialise them, for compiling without a GPU."""

import sys
from pathlib import Path

YARDSTICK = Path(__file__).with_name("yardstick")

F16, BF16, F32, N = "*fp16:16", "*bf16:16", "*fp32:16", "i32:16"
BLOCKS = [[128, 64], [256, 64], [128, 256]]
TILES = [f"tensordesc<fp16[{rows},{columns}]>" for rows, columns in BLOCKS]
# name, with a variant after a slash: the signature's items, and the warps
KERNELS = {
    "axpy": ([F32, F32, F32, "fp32", N, 1024], 4),
    "softmax": ([F16, F16, N, 4096], 4),
    "softmax/781": ([F16, F16, "i32", 1024], 4),
    "rms_norm": ([BF16, BF16, BF16, N, "fp32", 8192], 8),
    "log_sum_exp": ([BF16, F32, "i32", 4096], 8),
    "column_sums": ([F16, F32, N, 128, 128], 4),
    "running_sum": ([F32, F32, 4096], 4),
    "sort_rows": ([F32, F32, 8, 256], 4),
    "transpose": ([F16, F16, N, 64], 4),
    "gelu_dropout": ([F16, F16, "i32", "fp32", 1024], 4),
    "matmul_pointers": ([F16, F16, F16, N, N, N, N, 1, 128, 256, 64], 8),
    "matmul_descriptors": ([*TILES, N, N, N, 128, 256, 64], 8),
    "matmul_int4": ([F16, "*i32:16", F16, F16, N, N, 16, 32, 128], 4),
    "attention": ([F16, F16, F16, F16, N, "fp32", 128, 128, 128, True], 8),
    "attention/d64": ([F16, F16, F16, F16, N, "fp32", 64, 128, 64, False], 8),
    "linear_attention": ([BF16, BF16, BF16, BF16, N, 64, 64], 4),
}


def function_name(name):
    return name.partition("/")[0]


def source_of(name, pointer_promises=()):
    """For whichever compiler `import triton` gives."""
    import triton

    sys.path.insert(0, str(YARDSTICK))
    import everyday_kernels

    function = getattr(everyday_kernels, function_name(name))
    signature, constants, promises = {}, {}, {}
    for index, (parameter, item) in enumerate(
        zip(function.arg_names, KERNELS[name][0], strict=True)
    ):
        if isinstance(item, str):
            signature[parameter], _, divisor = item.partition(":")
            promises[index,] = [["tt.divisibility", 16]] if divisor else []
            promises[index,] += pointer_promises if item.startswith("*") else []
        else:
            signature[parameter], constants[parameter] = "constexpr", item
    return triton.compiler.ASTSource(function, signature, constants, promises)


def compiled_as_launched(name, **options):
    """Kiln's kernel with the premises that a launch checks, for the chip in KILN_TARGET."""
    import ml_dtypes
    import numpy as np
    from triton.tools.tensor_descriptor import TensorDescriptor

    dtypes = {F16: np.float16, BF16: ml_dtypes.bfloat16, F32: np.float32, "*i32:16": np.int32}
    values = {item: np.zeros(16, dtype) for item, dtype in dtypes.items()}
    values |= {N: 4096, "i32": 781, "fp32": 0.5}
    for tile, block in zip(TILES, BLOCKS, strict=True):
        values[tile] = TensorDescriptor.from_tensor(np.zeros((256, 256), np.float16), block)
    arguments = [values.get(item, item) for item in KERNELS[name][0]]
    return source_of(name).fn.warmup(*arguments, grid=(1,), **options)
