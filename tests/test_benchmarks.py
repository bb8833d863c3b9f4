"""Every benchmark runs once at a small size, so that none rots. Nothing is timed here."""

import pytest

from estimators import NAMES
from support import ROOT, run_python


def run_small(script, *arguments):
    return run_python(script, *arguments, cwd=ROOT, CS233FAST_SMALL_BENCHMARKS=1)


@pytest.mark.slow
def test_every_asv_benchmark_runs_and_every_estimator_has_one():
    script = """
        import math, subprocess, sys
        from asv_runner.discovery import disc_benchmarks
        from cs233fast._registry import ESTIMATORS

        fitted = set()
        for benchmark in disc_benchmarks("benchmarks"):
            for number in range(math.prod(map(len, benchmark.params))):
                benchmark.set_param_idx(number)
                assert not benchmark.do_setup(), benchmark.name
                result = benchmark.func(*benchmark._current_params)
                if ".timeraw_" in benchmark.name:
                    code = result if isinstance(result, str) else "\\n".join(result[::-1])
                    subprocess.run([sys.executable, "-c", code], check=True, stdout=sys.stderr)
                elif ".track_" in benchmark.name:
                    assert math.isfinite(result), benchmark.name
                if benchmark.name.endswith(".time_fit"):
                    fitted.add(type(benchmark.func.__self__.model).__name__)
        print(*sorted(fitted & set(ESTIMATORS)))
    """
    assert run_small(script).split() == sorted(NAMES)


@pytest.mark.slow
def test_the_other_reports_run(tmp_path):
    script = """
        import pathlib, sys
        from benchmarks.large import growth, mapped
        from benchmarks.race.__main__ import ROWS
        from benchmarks.race.ceilings import Ceilings
        from benchmarks.race.picture import draw, read_table
        from benchmarks.race.work import TEXTBOOK
        from benchmarks.sweep import cells, picture, tasks

        growth.report(), mapped.report()
        ceilings = Ceilings.measure()
        assert all("% of" in ceilings.share(TEXTBOOK[row.name], 1) for row in ROWS)
        published = read_table(pathlib.Path("docs/performance.md").read_text())
        assert [result.name for result in published] == [row.name for row in ROWS]
        draw(published).savefig(sys.argv[1] + ".race.png")
        picture.draw(list(cells.sweep(cells.CONDITIONS[0], list(tasks.TASKS)))).savefig(sys.argv[1])
    """
    assert run_small(script, tmp_path / "sweep.png").count("| `Ridge") == 4
    assert (tmp_path / "sweep.png").exists()


SAME = 0, "BENCHMARKS NOT SIGNIFICANTLY CHANGED."
SLOWER = (
    1,
    "| + | 1.0±0ms | 1.6±0ms | 1.6 | pca.Components.time_fit('tall') |\nPERFORMANCE DECREASED.",
)


@pytest.mark.parametrize(
    ("runs", "status"),
    [
        ([SAME], 0),
        ([SLOWER, SLOWER, SAME], 0),
        ([SLOWER] * 3, 1),
        ([(1, "No benchmarks selected")], 2),
        ([SLOWER, (2, "pca.Components.time_fit failed")], 2),
        ([(0, "")], 2),
    ],
)
def test_a_regression_is_told_from_noise_and_from_a_broken_run(runs, status, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.regress import judge

    asked = []
    assert judge(lambda patterns: asked.append(patterns) or runs[len(asked) - 1], ["pca"]) == status
    assert asked[1:] == [[r"^pca\.Components\.time_fit\('tall'\)$"]] * (len(runs) - 1)
