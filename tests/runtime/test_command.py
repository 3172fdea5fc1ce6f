"""`kiln compile` and `kiln run`, as a user runs them."""

import resource

import ml_dtypes
import numpy as np
import pytest
from command import (
    AXPY,
    KERNELS,
    ROOT,
    compile_against_driver,
    cuda_headers,
    kiln,
    needs_mock_driver,
    needs_ptxas,
    on_mock_gpu,
    run,
)

DEVICES = [
    pytest.param({}, id="simulator"),
    pytest.param({"KILN_TARGET": "sm_80"}, id="simulated sm_80"),
    pytest.param(on_mock_gpu(), id="mock GPU", marks=needs_mock_driver),
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path.parent / "kiln-cache"))


def test_text_goes_to_standard_output_or_to_a_file(tmp_path):
    ptx = kiln("compile", *AXPY, "--target=sm_86", "--num-warps", 2).stdout
    assert ".target sm_86" in ptx and ".entry axpy" in ptx and "ntid 64" in ptx
    kiln("compile", *AXPY, "--target", "sm_86", "--num-warps=2", "-o", "a b.ptx")
    assert (tmp_path / "a b.ptx").read_text() == ptx
    assert "store" in kiln("compile", *AXPY, "--emit", "ir").stdout


def test_an_ejected_kernel_compiles_with_the_same_signature(tmp_path):
    kiln("compile", *AXPY, "--emit", "gluon", "--num-warps", 2, "-o", "ejected.py")
    assert "@gluon.jit" in (tmp_path / "ejected.py").read_text()
    assert "ntid 64" in kiln("compile", "ejected.py:axpy", *AXPY[1:]).stdout


@needs_ptxas
def test_a_cubin_is_an_elf_file_with_source_lines(tmp_path):
    report = kiln("compile", *AXPY, "--emit", "cubin", "-o", "axpy.cubin", "--verbose").stderr
    cubin = (tmp_path / "axpy.cubin").read_bytes()
    assert (
        cubin.startswith(b"\x7fELF") and b".debug_line" in cubin and KERNELS.name.encode() in cubin
    )
    assert "registers" in report


@needs_ptxas
def test_inline_assembly_that_ptxas_refuses_is_placed_in_the_source(tmp_path):
    (tmp_path / "k.py").write_text(
        "import triton, triton.language as tl\n@triton.jit\ndef k(x):\n"
        "    y = tl.inline_asm_elementwise('nonsense $0;', '=r', [], tl.int32, False, 1)\n"
        "    tl.store(x, y)\n"
    )
    done = kiln("compile", "k.py:k", "--signature", "*i32", "--emit", "cubin", status=1)
    assert done.stderr.startswith("k.py:4: error") and "nonsense" in done.stderr


@pytest.mark.parametrize("env", DEVICES)
def test_run_writes_back_only_what_changed(env, tmp_path):
    x, y = np.arange(300, dtype=np.float32), np.ones((3, 100), np.float32)
    np.save("x.npy", x)
    np.save("y.npy", y)
    untouched = (tmp_path / "x.npy").stat().st_ino
    values = ["y=y.npy", "x=x.npy", "alpha=-0.5", "n=299", "TILE=128"]
    kiln("run", f"{KERNELS}:axpy", "--grid", 3, *values, env=env)
    y.reshape(-1)[:299] -= x[:299] / 2
    np.testing.assert_array_equal(np.load("y.npy"), y)
    assert (tmp_path / "x.npy").stat().st_ino == untouched


def test_run_takes_a_signature_and_one_file_twice():
    np.save("x.npy", np.arange(128, dtype=np.float32))
    kiln("run", *AXPY, "--grid", "1,1,1", "x=x.npy", "y=./x.npy", "alpha=2", "n=128")
    np.testing.assert_array_equal(np.load("x.npy"), np.arange(128) * 3)


def test_run_gives_numbers_their_types():
    np.save("out.npy", np.zeros(4))
    values = ["out=out.npy", "flag=True", "small=-7", "large=1099511627777", "real=2.5e3"]
    kiln("run", f"{KERNELS}:scalars", "--grid", 1, *values)
    assert np.load("out.npy").tolist() == [1, -7, 2**40 + 1, 2500]


@pytest.mark.parametrize("env", DEVICES)
def test_run_takes_descriptors_of_types_that_numpy_lacks(env):
    source = np.arange(50 * 24).reshape(50, 24).astype(ml_dtypes.bfloat16)
    np.save("in.npy", source)
    np.save("out.npy", np.zeros_like(source))
    values = ["source=in.npy:bf16[32,32]", "target=out.npy:bf16[32,32]"]
    kiln("run", f"{KERNELS}:doubled", "--grid", 2, *values, env=env)
    np.testing.assert_array_equal(np.load("out.npy").view(source.dtype), source * 2)


def test_a_fault_names_its_line_and_leaves_the_files_alone():
    np.save("x.npy", np.ones(100, np.float32))
    np.save("y.npy", np.ones(128, np.float32))
    done = kiln("run", *AXPY, "--grid", 1, "x=x.npy", "y=y.npy", "alpha=1", "n=101", status=1)
    assert f"{KERNELS}:10" in done.stderr
    assert (np.load("y.npy") == 1).all()


def test_a_wrong_program_is_shown_with_its_line(tmp_path):
    (tmp_path / "k.py").write_text("import triton\n\n@triton.jit\ndef k(x):\n    y = x + nothing\n")
    done = kiln("compile", "k.py:k", "--signature", "i32", "-o", "k.ptx", status=1)
    assert "k.py:5:13" in done.stderr and "nothing" in done.stderr
    assert not (tmp_path / "k.ptx").exists()
    assert "absent.py" in kiln("compile", "absent.py:k", status=1).stderr


@pytest.mark.parametrize(
    "words, complaint",
    [
        ([], "usage"),
        (["build"], "no subcommand"),
        (["compile"], "FILE.py:KERNEL"),
        (["compile", KERNELS], "FILE.py:KERNEL"),
        (["compile", *AXPY, "--fast"], "no option --fast"),
        (["compile", *AXPY, "--grid", 1], "no option --grid"),
        (["compile", *AXPY, "--emit"], "needs a value"),
        (["compile", *AXPY, "--emit", "llvm"], "llvm"),
        (["compile", *AXPY, "--emit", "c"], "-o"),
        (["compile", *AXPY, "--emit", "c", "-o", "k", "--target", "gfx942"], "hsaco"),
        (["compile", *AXPY, "--target", "sm_35"], "sm_90"),
        (["compile", *AXPY, "--num-warps", 3], "power of 2"),
        (["compile", *AXPY, "--num-warps", "four"], "whole number"),
        (["compile", *AXPY[:2], "*fp32, *fp32"], "alpha"),
        (["run", *AXPY], "--grid"),
        (["run", *AXPY, "--grid", "1,2,3,4"], "--grid"),
        (["run", *AXPY, "--grid", 1, "x=3"], ".npy"),
        (["run", *AXPY, "--grid", 1, "x=doubles.npy"], "fp32"),
        (["run", *AXPY, "--grid", 1], "x=VALUE"),
    ],
)
def test_wrong_usage_ends_with_status_2(words, complaint):
    np.save("doubles.npy", np.zeros(4))
    assert complaint in kiln(*words, status=2).stderr


@pytest.mark.parametrize(
    "array, cut, complaint",
    [
        (np.zeros(4, ">f4"), 0, "big-endian"),
        (np.zeros(4, np.complex64), 0, "not booleans"),
        (np.zeros(4, "f4,f4"), 0, "records"),
        (np.zeros(4, np.float32), 1, "shorter"),
        (np.zeros(4, np.float32), 40, "inside its header"),
        (np.zeros(4, np.float32), 140, "not a .npy"),
    ],
)
def test_a_file_that_cannot_be_used_is_named(array, cut, complaint, tmp_path):
    np.save("x.npy", array)
    whole = (tmp_path / "x.npy").read_bytes()
    (tmp_path / "x.npy").write_bytes(whole[: len(whole) - cut])
    message = kiln("run", *AXPY, "--grid", 1, "x=x.npy", status=1).stderr
    assert "x.npy" in message and complaint in message


def test_a_full_disk_leaves_the_old_file(tmp_path):
    def allow_little():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    (tmp_path / "axpy.ptx").write_text("old")
    done = kiln("compile", *AXPY, "-o", "axpy.ptx", status=1, preexec_fn=allow_little)
    assert "cannot write axpy.ptx" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"axpy.ptx": "old"}


@needs_mock_driver
def test_generated_c_picks_its_target_and_passes_descriptors():
    examples = ROOT / "examples/c"
    signature = "tensordesc<fp32[32,32]>, tensordesc<fp32[32,32]>, fp32"
    options = ["--signature", signature, "--target", "sm_80,sm_90", "--emit", "c"]
    kiln("compile", f"{examples}/kernels.py:transpose", *options, "-o", "transpose")
    compile_against_driver("-I.", "transpose.c", examples / "ahead_of_time.c", "-o", "program")
    run("c++", "-fsyntax-only", "-x", "c++", "transpose.h", env={"CPATH": cuda_headers()})
    for capability in (80, 86, 90):
        assert "right" in run("./program", env=on_mock_gpu(capability)).stdout
    assert "transpose_load" in run("./program", env=on_mock_gpu(120), status=1).stderr
