"""Every benchmark runs once at a small size, so that none rots. Nothing is timed here."""

import json
import re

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
def test_the_start_up_script_runs_for_every_estimator():
    """A small run times only one of them."""
    script = """
        from benchmarks import startup

        for name in startup.ESTIMATORS:
            exec(startup.WarmStart().timeraw_whole_script(name), names := {})
            print(type(names["model"]).__name__)
    """
    assert sorted(run_small(script).split()) == sorted(NAMES)


@pytest.fixture
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


@pytest.mark.slow
def test_a_run_writes_the_page_and_its_pictures_and_the_readme(tmp_path):
    script = """
        import pathlib, sys
        from benchmarks.performance import parts
        from benchmarks.performance.__main__ import main

        folder = pathlib.Path(sys.argv[1])
        # Most rows need data that is not installed, and one condition compiles anew.
        parts.measure(folder, ["race/knn-3d", "sweep/0", "sweep/4"])
        for name in parts.missing(folder):
            if name.startswith("race/") and name != "race/ceilings":
                parts.save(folder, name, {"cs233fast": [2, 0], "rival": [1, 0]})
            elif name.startswith("sweep/"):
                lost = ["float32, uniform, 2 threads", "PCA, 2 components", 100, 2, 70, 1]
                parts.save(folder, name, [[*lost, 2, "3% of memory", "linalg.eigen 90%"]])
        parts.PARTS["threads/scaling"] = lambda: parts.scaling.measure(["kmeans-3d"])
        sys.argv[1:] = ["--folder", str(folder)]
        main()
    """
    published = (ROOT / "docs/performance.md").read_bytes()
    assert "race/knn-fashion" not in run_small(script, tmp_path)
    page, readme = ((tmp_path / n).read_text("utf-8") for n in ("docs/performance.md", "README.md"))
    assert "| svc-letter | 2 s | rival, 1 s | 0.5 |" in page
    assert "- svc-letter: 0.5." in page
    assert re.search(r"^\| PCA \| \d+ \| 0 \| 70 times, on 100", page, re.M)
    losses = (tmp_path / "docs/losses.md").read_text("utf-8")
    assert "| 70000 | 1000 | 2000 | 3% memory | linalg.eigen 90% |" in losses
    assert "| `RidgeClassifier()` |" in page
    assert readme.count("\n## ") == (ROOT / "README.md").read_text("utf-8").count("\n## ")
    assert "at worst by 70 times (PCA, 2 components, on 100" in readme
    assert {path.name for path in tmp_path.glob("docs/*.png")} == {"race.png", "sweep.png"}
    assert (ROOT / "docs/performance.md").read_bytes() == published


@pytest.mark.usefixtures("importable")
def test_every_task_has_textbook_work_and_a_profile():
    from benchmarks.sweep import cells, profile, tasks

    for condition in cells.CONDITIONS[0], cells.CONDITIONS[-1]:
        problem = cells.make_problem(condition, 100, 20, 2)
        assert all(task.textbook(problem, 2).products > 0 for task in tasks.TASKS.values())
    call = tasks.our_call(tasks.TASKS["LassoCV"], problem, n_jobs=1)
    assert re.search(r"optimize\.\w+ \d+%", profile.hot_modules(call))


@pytest.mark.usefixtures("importable")
def test_the_published_race_has_every_row():
    from benchmarks.race.rows import ROWS

    race = (ROOT / "docs/performance.md").read_text("utf-8").partition("## Threads")[0]
    published = re.findall(r"^\| ([\w-]+) \| [\d.]+ s \|", race, re.M)
    assert sorted(published) == sorted(row.name for row in ROWS)


@pytest.mark.usefixtures("importable")
def test_a_run_outlives_a_failed_part_and_resumes_only_on_its_machine(tmp_path, monkeypatch):
    from benchmarks.performance import parts

    monkeypatch.setattr(parts, "PARTS", {"a/broken": lambda: 1 / 0, "a/sound": lambda: [1]})
    parts.measure(tmp_path, parts.PARTS)
    assert parts.missing(tmp_path) == ["a/broken"]
    assert parts.load(tmp_path, "a/sound") == [1]
    run = parts.load(tmp_path, "run")
    run["setup"]["cpu"] = "an abacus"
    (tmp_path / "run.json").write_text(json.dumps(run))
    with pytest.raises(SystemExit, match="cpu was an abacus"):
        parts.measure(tmp_path, ["a/broken"])


@pytest.mark.usefixtures("importable")
def test_both_published_peers_are_timed_warm_and_accuracy_decides_first():
    from benchmarks.race.outcome import Result, judge
    from benchmarks.race.row import OURS, Row
    from benchmarks.race.runner import in_contention

    row = Row("row", None, {}, None, required=2, goal=4)
    peers = {"rough": Result(10, 1), "exact": Result(50, 0), "slow": Result(100, 0)}
    results = {OURS: Result(200, 0), **peers}
    assert in_contention(row, results) == [OURS, "rough", "exact"]
    assert judge(row, results)[2:] == (("exact", 50, 0, 0.25), ("rough", 10, 1, 0.05), "short")
    assert judge(row, {OURS: Result(20, 0), **peers}).verdict == "met"
    assert judge(row, {OURS: Result(20, -1), **peers}).peer.name == "exact"  # the most accurate
    assert judge(row, {OURS: Result(5, 0.5), **peers}).verdict == "less accurate"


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
@pytest.mark.usefixtures("importable")
def test_a_regression_is_told_from_noise_and_from_a_broken_run(runs, status):
    from benchmarks.regress import judge

    asked = []
    assert judge(lambda patterns: asked.append(patterns) or runs[len(asked) - 1], ["pca"]) == status
    assert asked[1:] == [[r"^pca\.Components\.time_fit\('tall'\)$"]] * (len(runs) - 1)
