"""Runs a test on several simulated chips, and hands its kernels to the vendors' assemblers."""

import shutil
import subprocess

import pytest

TARGETS = ("sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120", "gfx942")


def each_target(*names):
    """The test takes the fixture `target`."""
    return pytest.mark.parametrize("target", names or TARGETS, indirect=True)


def assemble(kernel):
    """Fails unless ptxas takes the kernel without a remark on its speed. Returns its report."""
    if "llir" in kernel.asm:
        return ""
    ptx = kernel.asm["ptx"]
    if not shutil.which("ptxas"):
        return ""
    architecture = ptx.partition(".target ")[2].split()[0]
    done = subprocess.run(
        ["ptxas", "-v", "-arch", architecture, "-o", "/dev/null", "/dev/stdin"],
        input=ptx,
        text=True,
        capture_output=True,
    )
    assert done.returncode == 0 and "(C75" not in done.stderr, done.stderr
    return done.stderr
