"""Each way to install the package gives one that works away from the checkout.

Each case builds the last commit anew, so they run only with KILN_TEST_PACKAGING=1.
"""

import os
import sys
import sysconfig

import pytest
from command import ROOT, run

pytestmark = pytest.mark.skipif(
    os.environ.get("KILN_TEST_PACKAGING") != "1", reason="builds Kiln; set KILN_TEST_PACKAGING=1"
)
PIP = [sys.executable, "-m", "pip", "--quiet"]
OPTIONS = ["--no-deps", "--no-build-isolation"]


def from_a_folder(clone):
    return clone


def from_git(clone):
    return f"git+file://{clone}"


def from_a_wheel(clone):
    run(*PIP, "wheel", *OPTIONS, "--wheel-dir", clone / "dist", clone)
    (wheel,) = (clone / "dist").iterdir()
    assert wheel.stat().st_size < 5e6
    return wheel


@pytest.mark.parametrize("source", [from_a_folder, from_git, from_a_wheel])
def test_the_main_job_runs_once_installed(source, tmp_path):
    clone, site = tmp_path / "clone", tmp_path / "site"
    run("git", "clone", "--quiet", ROOT, clone)
    run(*PIP, "install", *OPTIONS, "--target", site, source(clone))
    assert sum(it.stat().st_size for it in site.rglob("*")) < 15e6
    assert {it.name.partition("_")[0] for it in site.iterdir()} == {"bin", "kiln"}

    demo = (clone / "examples/gemm.py").rename(tmp_path / "gemm.py")
    clone.rename(tmp_path / "gone")
    libraries = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    bare = {"PYTHONPATH": libraries, "PATH": "", "KILN_DEVICE": "sim"}  # no compiler is in reach
    run(sys.executable, "-S", demo, env=bare, cwd=tmp_path)
    kernel = [f"{ROOT}/examples/c/kernels.py:transpose", "--signature"]
    signature = "tensordesc<fp32[32,32]>, tensordesc<fp32[32,32]>, fp32"
    assert ".entry" in run(site / "bin/kiln", "compile", *kernel, signature, env=bare).stdout
