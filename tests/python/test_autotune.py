"""The autotuner, with made-up timings, and the timing helpers."""

import sys
import threading

import kiln
import kiln.language as tl
import kiln.testing
import numpy as np
import pytest


def accumulate(out, chosen, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 2)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(out + i, i < n) + 1, i < n)
    tl.store(chosen, BLOCK)


class Trial:
    """A tuned kernel on which a block of 8 is the fastest."""

    def __init__(self, blocks=(2, 4, 8, 16), **options):
        self.timed = []
        self.chosen = np.zeros(1, np.int32)
        options.setdefault("do_bench", self.bench)
        configs = [kiln.Config({"BLOCK": block}, num_warps=1) for block in blocks]
        self.kernel = kiln.autotune(configs, ["n"], **options)(kiln.jit(accumulate))

    def bench(self, call, quantiles):
        call()
        call()
        self.timed.append(int(self.chosen[0]))
        return [abs(self.timed[-1] - 8)] * 3

    def __call__(self, n=20, dtype=np.int32, **kwargs):
        out = np.full(n, 10, dtype)
        self.kernel[lambda named: (kiln.cdiv(n, named["BLOCK"]),)](out, self.chosen, n, **kwargs)
        return set(out)


def test_the_fastest_is_kept_for_each_key():
    trial = Trial(restore_value=["out"])
    assert trial() == trial() == {11}
    assert trial.timed == [4, 8, 16] and trial.kernel.best_config.kwargs == {"BLOCK": 8}
    trial(n=21)
    trial(dtype=np.float32)
    assert len(trial.timed) == 9 and trial.chosen[0] == 8


def test_reset_to_zero():
    assert Trial(reset_to_zero=["out"])() == {1}


def test_pruning():
    pruning = {
        "early_config_prune": lambda configs, named, **_: configs[1:],
        "perf_model": lambda BLOCK, **_: -BLOCK,
        "top_k": 2,
    }
    trial = Trial(prune_configs_by=pruning)
    trial()
    assert trial.timed == [16, 8]
    with pytest.raises(kiln.runtime.errors.AutotunerError):
        Trial(prune_configs_by={"early_config_prune": lambda *_, **__: []})()


def test_errors_reach_the_caller():
    with pytest.raises(ValueError, match="Conflicting meta-parameters: BLOCK"):
        Trial()(BLOCK=4)
    with pytest.raises(kiln.CompilationError):
        Trial(blocks=(4, -8))()
    with pytest.raises(kiln.CompilationError):
        Trial(blocks=(2, 2))()


def test_the_simulator_takes_the_first_that_fits():
    trial = Trial(do_bench=None)
    assert trial() == {11} and trial.chosen[0] == 4


def test_results_on_disk(tmp_path, monkeypatch):
    def timed():
        trial = Trial(cache_results=True)
        trial()
        assert trial.chosen[0] == 8
        return len(trial.timed)

    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path))
    assert (timed(), timed()) == (3, 0)
    (saved,) = tmp_path.rglob("*.autotune.json")
    text = saved.read_text()
    for damaged in (text[:30], "[]", text.replace('"version": 1', '"version": 2')):
        saved.write_text(damaged)
        assert (timed(), timed()) == (3, 0)
    monkeypatch.setenv("KILN_CACHE_DIR", str(saved))  # not a folder
    assert (timed(), timed()) == (3, 3)


def test_a_terminal_shows_progress_and_is_left_clean(monkeypatch, capsys):
    Trial()()
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    Trial()()
    *_, second, _, last, erased = capsys.readouterr().err.split("\r\033[K")
    assert second == "tuning accumulate: 2/4, best 4 ms" and last.endswith("4/4, best 0 ms")
    assert erased == ""


def test_later_configurations_compile_while_the_first_is_timed(monkeypatch):
    timing_began = threading.Event()

    def hold_back_the_last(src, **_):
        assert 16 not in src.constants.values() or timing_began.wait(60)

    def bench(call, quantiles):
        timing_began.set()
        return trial.bench(call, quantiles)

    monkeypatch.setattr(kiln.knobs.compilation, "listener", hold_back_the_last)
    trial = Trial(do_bench=bench)
    trial()
    assert trial.timed == [4, 8, 16]


def test_heuristics():
    kernel = kiln.heuristics({"BLOCK": lambda named: kiln.next_power_of_2(named["n"])})
    out, chosen = np.zeros(20, np.int32), np.zeros(1, np.int32)
    kernel(kiln.jit(accumulate))[(1,)](out, chosen, n=20)
    assert chosen[0] == 32 and (out == 1).all()


def test_quantiles_agree_with_numpy():
    times = list(np.random.default_rng(0).random(13))
    got = kiln.testing._summarize_statistics(times, [0, 0.2, 0.5, 1], "mean")
    np.testing.assert_allclose(got, np.quantile(times, [0, 0.2, 0.5, 1]))


def test_perf_report(tmp_path, capsys):
    table = kiln.testing.Benchmark(["n"], [1, 2], "k", [10, 20], ["a", "b"], "sums", {"more": 0.5})
    report = kiln.testing.perf_report(table)(lambda n, k, more: (n + k + more, 0, 0))
    report.run(print_data=True, save_path=str(tmp_path), save_precision=1)
    assert (tmp_path / "sums.csv").read_text().split() == ["n,a,b", "1,11.5,21.5", "2,12.5,22.5"]
    assert "22.5" in capsys.readouterr().out
