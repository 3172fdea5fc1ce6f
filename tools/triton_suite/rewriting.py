"""What is changed in Triton's tests. It is never a kernel, a tolerance or a line number."""

import ast
import re

# By the end of a path: patterns in its host code, and what the simulator gets instead.
SMALLER = {
    "language/test_core.py": [
        (r"range\(1000\)(:\s+x = torch.ones\(\()65536", r"range(1)\g<1>256"),
        (r"65536(, \)\]\(x, num_warps=32)", r"256\1"),
    ],
    "language/test_conversions.py": [
        (r"offset << 24, 2\*\*24", "(offset << 24) + (offset * 40503 % 4096 << 12), 2**12"),
        (r"in range\(256\)", "in range(0, 256, 2)"),
    ],
    "language/test_matmul.py": [
        ("= 1024, 512, 256", "= max(BLOCK_M, 128), max(BLOCK_N, 64), 256"),
        (r"\[\(1024, 1024, 1024\)\]", "[(128, 128, 1024)]"),
    ],
    "language/test_warp_specialization.py": [
        ("8192, 8192, 512", "384, 512, 512"),
        (r"8192, 8192\), \(1024, 1024", "384, 384), (256, 256"),
    ],
    # The pretended GPU allocates as it intercepts PyTorch, which would count as a leak.
    "runtime/test_launch.py": [
        (
            r"(for _ in range\(100\)):(\s+)(kernel.*)",
            r"with torch._C.DisableTorchFunction():\2all(\3 \1)",
        )
    ],
    "01-vector-add.py": [("12, 28, 1", "12, 14")],
    "02-fused-softmax.py": [(r"range\(2, 100\)", "(2, 7, 99)"), ("4096", "16"), ("1823", "323")],
    "03-matrix-multiplication.py": [("2, 33", "2, 3")],
    "05-layer-norm.py": [(r"range\(2, 32\)", "(2, 31)"), ("'M': 4096", "'M': 8"), ("1151", "151")],
    "06-fused-attention.py": [
        (r"\[1, 4\]", "[1]"),
        (r"\[2, 48\]", "[2]"),
        (r"\[128, 1024, .*\]", "[128, 512]"),
        ("10, 15", "8, 9"),
        ("= 4, 32", "= 1, 1"),
    ],
    "08-grouped-gemm.py": [
        ("1024, 512, 256, 128", "512, 256, 256, 256"),
        ("7, 11", "8, 9"),
        ("= 8192", "= 256"),
    ],
    "09-persistent-matmul.py": [("8192, 8192", "640, 512"), ("= 8192", "= 256"), ("=10000", "=1")],
    "11-programmatic-dependent-launch.py": [("23, 28, 1", "13, 14")],
}

# These assert how many tensor maps Triton's passes leave in scratch memory.
COUNTING_MAPS = (
    "test_make_tensor_descriptor_loop_carried",
    "test_tensor_descriptor_batched_gemm_2d_tma",
)


def shrink(source: str, path: str) -> str:
    for pattern, smaller in next((SMALLER[it] for it in SMALLER if path.endswith(it)), ()):
        source = re.sub(pattern, smaller, source)
    return source


def _mentions_text(node: ast.AST, names: set[str]) -> bool:
    return any(
        (isinstance(it, ast.Attribute) and it.attr == "asm")
        or (isinstance(it, ast.Name) and it.id in names)
        for it in ast.walk(node)
    )


def _names_of_text(function: ast.FunctionDef) -> set[str]:
    names = {it.arg for it in function.args.args} & {"ptx", "ttgir", "ttir", "llir"}
    if function.name in COUNTING_MAPS:
        names.add("size")
    assignments = [it for it in ast.walk(function) if isinstance(it, ast.Assign)]
    while True:
        targets = [t for it in assignments if _mentions_text(it.value, names) for t in it.targets]
        found = {it.id for it in targets if isinstance(it, ast.Name)}
        if found <= names:
            return names
        names |= found


def waive_text_assertions(tree: ast.Module) -> None:
    """Drops each assertion that mentions `.asm`, or a name that was computed from it."""
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef):
            names = _names_of_text(function)
            for node in ast.walk(function):
                if isinstance(node, ast.Assert) and _mentions_text(node.test, names):
                    node.test, node.msg = ast.copy_location(ast.Constant(True), node.test), None
