"""C and C++ programs build against what `cmake --install` puts in place, and run."""

import shutil

import pytest
from command import BUILD, ROOT, needs_mock_driver, on_mock_gpu, run

EXAMPLES = ROOT / "examples/c"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder


@pytest.fixture(scope="module")
def embedded(prefix, tmp_path_factory):
    """The example, built through the CMake package."""
    folder = tmp_path_factory.mktemp("examples")
    run("cmake", "-S", EXAMPLES, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder, "--target", "embedded")
    return folder / "embedded"


def test_the_command_is_installed(prefix):
    assert run(prefix / "bin/kiln", "--version").stdout.startswith("kiln 0.")


def test_the_example_runs_in_the_simulator(embedded):
    output = run(embedded, EXAMPLES / "kernels.py", env={"KILN_DEVICE": "sim"}).stdout
    assert "right" in output and "simulator" in output


def test_the_paged_attention_example(embedded):
    run("cmake", "--build", embedded.parent, "--target", "paged_attention")
    program = embedded.with_name("paged_attention")
    assert "is right" in run(program, EXAMPLES / "kernels.py", env={"KILN_CHECK": "strict"}).stdout


@needs_mock_driver
def test_the_example_runs_through_the_driver(embedded, tmp_path):
    env = on_mock_gpu() | {"KILN_CACHE_DIR": tmp_path}
    output = run(embedded, EXAMPLES / "kernels.py", env=env).stdout
    assert "right" in output and "Mock GPU" in output


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
def test_cpp_links_statically_through_pkg_config(prefix, tmp_path):
    env = {"PKG_CONFIG_PATH": next(prefix.rglob("kiln.pc")).parent}
    flags = run("pkg-config", "--cflags", "--libs", "--static", "kiln", env=env).stdout
    (tmp_path / "main.cpp").write_text(
        "#include <kiln.h>\n#include <kiln_host.h>\n"
        'int main() { KilnTarget t{}; return kiln_target("sm_80", &t) || t.version != 80; }\n'
    )
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    run("c++", *strict, "main.cpp", *flags.replace("-lkiln", "-l:libkiln.a").split(), cwd=tmp_path)
    run(tmp_path / "a.out")


def test_the_static_library_keeps_its_inner_names_to_itself(prefix):
    library = next(prefix.rglob("libkiln.a"))
    names = run("nm", "-g", "--defined-only", "--format=just-symbols", library).stdout.split()
    assert "kiln_launch" in names and all(name.startswith("kiln_") for name in names)


def test_the_shared_library_exports_and_needs_little(prefix):
    library = next(prefix.rglob("libkiln.so"))
    names = run(
        "nm", "--dynamic", "--defined-only", "--format=just-symbols", library
    ).stdout.split()
    assert "kiln_launch" in names and all(name.startswith("kiln_") for name in names)
    needed = [
        line for line in run("readelf", "-d", library).stdout.splitlines() if "NEEDED" in line
    ]
    system = ("[libc.", "[libm.", "[libdl.", "[libpthread.", "[ld-")
    assert all(any(name in line for name in system) for line in needed)
