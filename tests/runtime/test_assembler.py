"""Finding and running ptxas, and the disk cache, with scripts in the assembler's place."""

import re
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest
from command import AXPY, kiln

WORKING = r'for last; do :; done; printf "\177ELF $0" >"$last"'


class Bench:
    """A folder with its own cache, temporary folder and assemblers, and none of the machine's."""

    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache"
        self.runs = folder / "runs"
        self.runs.touch()
        (folder / "tmp").mkdir()

    def ptxas(self, name, body=WORKING, release="13.0"):
        path = self.folder / name / "ptxas"
        path.parent.mkdir(exist_ok=True)
        path.write_text(
            f'#!/bin/sh\necho "$1" >>"{self.runs}"\nPATH=/usr/bin:/bin\n'
            f'[ "$1" = --version ] && echo "Cuda compilation tools, release {release}," && exit\n'
            f"{body}\n"
        )
        path.chmod(0o755)
        return path

    def assemble(self, *words, status=0, preexec_fn=None, **settings):
        env = {
            "PATH": f"{self.folder}/first:{self.folder}/second",
            "CUDA_HOME": self.folder / "toolkit",
            "KILN_PTXAS": "",
            "KILN_CACHE_DIR": self.cache,
            "TMPDIR": self.folder / "tmp",
        }
        words = ["compile", *AXPY, "--emit", "cubin", *words]
        return kiln(*words, status=status, env=env | settings, preexec_fn=preexec_fn)

    def take_runs(self):
        runs = self.runs.read_text().split()
        self.runs.write_text("")
        return runs

    def entries(self):
        return [path for path in self.cache.rglob("*") if path.is_file()]


@pytest.fixture
def bench(tmp_path):
    folder = tmp_path / "a b; (c)"
    folder.mkdir()
    yield Bench(folder)
    assert not list((folder / "tmp").iterdir())


def test_without_an_assembler_the_error_says_how_to_get_one(bench):
    assert "pip install" in bench.assemble(status=1).stderr
    assert "/no/ptxas" in bench.assemble(status=1, KILN_PTXAS="/no/ptxas").stderr


def test_the_first_assembler_that_reads_the_code_is_taken(bench):
    bench.ptxas("first", release="10.2")
    assert "too old" in bench.assemble(status=1).stderr
    second = bench.ptxas("second")
    assert str(second) in bench.assemble().stdout


def test_a_warm_cache_starts_no_process_until_something_changes(bench):
    bench.ptxas("first")
    cubin = bench.assemble().stdout
    assert bench.take_runs() == ["--version", "-v"]
    assert bench.assemble().stdout == cubin
    assert bench.take_runs() == []
    bench.assemble("--num-warps", 2)
    assert bench.take_runs() == ["-v"]
    bench.ptxas("first", release="13.1")
    bench.assemble()
    assert bench.take_runs() == ["--version", "-v"]


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b.replace(b"e", b"E")]
)
def test_a_damaged_entry_is_made_again(bench, damage):
    bench.ptxas("first")
    cubin = bench.assemble().stdout
    sound = {entry: entry.read_bytes() for entry in bench.entries()}
    for entry, contents in sound.items():
        entry.write_bytes(damage(contents))
    assert bench.assemble().stdout == cubin
    assert {entry: entry.read_bytes() for entry in bench.entries()} == sound


def test_a_cache_that_cannot_be_written_does_no_harm(bench):
    bench.ptxas("first")
    bench.cache.write_text("a file in the folder's place")
    assert "ELF" in bench.assemble().stdout


def test_many_processes_share_a_cache(bench):
    bench.ptxas("first")
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: bench.assemble().stdout, range(8)))) == 1
    assert len(bench.entries()) == 2


@pytest.mark.parametrize(
    "body, complaint",
    [
        ("echo 'line 9; fatal: no' >&2; exit 3", "status 3\nline 9; fatal: no"),
        ("kill -KILL $$", "signal 9"),
        ("exit 0", "wrote no binary"),
        ('for last; do :; done; echo words >"$last"', "wrote no binary"),
        ("exec sleep 60", "did not finish within 1 s"),
        ("exec sleep 60 >&- 2>&-", "did not finish within 1 s"),
    ],
)
def test_an_assembler_that_fails_leaves_nothing_behind(bench, body, complaint):
    bench.ptxas("first", body)
    output = bench.folder / "out.cubin"
    limit = {"KILN_ASSEMBLER_TIMEOUT": 1} if "sleep" in body else {}
    message = bench.assemble("-o", output, status=1, **limit).stderr
    assert complaint in message and re.search(r"\.py:\d+: ", message)
    assert not output.exists()
    assert len(bench.entries()) <= 1  # its version


def test_a_full_disk_is_an_error(bench):
    def allow_little():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    bench.ptxas("first")
    assert "cannot write" in bench.assemble(status=1, preexec_fn=allow_little).stderr
    assert bench.entries() == []


def reporting(first, second):
    """An assembler that reports (registers, spilled bytes), and others when given a block count."""
    return (
        f'case "$*" in *minnctapersm*) set -- {second[0]} {second[1]} "$@";; '
        f'*) set -- {first[0]} {first[1]} "$@";; esac\n'
        'echo "$2 bytes spill stores, Used $1 registers" >&2\n'
        r'for last; do :; done; printf "\177ELF took $1" >"$last"'
    )


# Four blocks of 128 threads fit a multiprocessor with 128 registers each.
@pytest.mark.parametrize(
    "first, second, runs, kept",
    [
        ((128, 0), (96, 0), 1, 128),
        ((150, 0), (128, 0), 1, 150),
        ((130, 0), (128, 0), 2, 128),
        ((130, 0), (128, 400), 2, 130),
        ((32, 4000), (255, 600), 2, 255),
        ((32, 4000), (255, 5000), 2, 32),
    ],
)
def test_a_narrow_miss_or_a_flood_of_spills_gets_a_second_opinion(bench, first, second, runs, kept):
    bench.ptxas("first", reporting(first, second))
    assert bench.assemble("--num-warps", 4).stdout.endswith(f"took {kept}")
    assert bench.take_runs().count("-v") == runs
    assert bench.assemble("--num-warps", 4).stdout.endswith(f"took {kept}")
    assert bench.take_runs() == []


def test_a_second_opinion_that_fails_is_dropped(bench):
    bench.ptxas(
        "first", 'case "$*" in *minnctapersm*) exit 1;; esac\n' + reporting((130, 0), (0, 0))
    )
    assert bench.assemble("--num-warps", 4).stdout.endswith("took 130")
