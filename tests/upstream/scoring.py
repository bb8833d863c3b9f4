"""A pytest plugin that holds scikit-learn's tests to the expected failures, and scores them.

With --accelerated, the tests are those of accelerated/, and run under the accelerator.

Each file in expected/ or accelerated/ is named for a module of tests. Its keys are names of tests,
where `*` stands for any text. Under [private], the value says which of scikit-learn's private parts
or iteration counts the test uses. Under [difference], it is the row's name in
docs/differences.md.
"""

import re
import sys
import tomllib
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import pytest

EXPECTED = {}
_PREFIX = "cs233fast: "
_passed = defaultdict(lambda: defaultdict(list))  # by module and function


def pytest_addoption(parser):
    parser.addoption("--accelerated", action="store_true")


def pytest_configure(config):
    folder = Path(__file__).with_name("accelerated" if config.option.accelerated else "expected")
    for path in sorted(folder.glob("*.toml")):
        EXPECTED[f"sklearn.{path.stem}"] = tomllib.loads(path.read_text("utf-8"))
    if config.args_source != config.ArgsSource.ARGS:
        config.args = list(EXPECTED)


def _matches(pattern, item):
    expression = ".*".join(map(re.escape, pattern.split("*")))
    return pattern == item.originalname or re.fullmatch(expression, item.name)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    by_module = defaultdict(list)
    for item in items:
        by_module[item.module.__name__].append(item)
    for module, tests in by_module.items():
        for kind, entries in EXPECTED.get(module, {}).items():
            for pattern, reason in entries.items():
                matched = [test for test in tests if _matches(pattern, test)]
                if not matched and module in config.args:
                    raise pytest.UsageError(f"No test in {module} matches {pattern}.")
                for test in matched:
                    mark = pytest.mark.xfail(reason=f"{_PREFIX}{kind}: {reason}", strict=True)
                    test.add_marker(mark)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Note whether the test enters our code. These files also test estimators that we lack."""

    def watch(frame, event, argument):
        if frame.f_globals.get("__name__", "").startswith("cs233fast"):
            item.user_properties.append(("ours", (item.module.__name__, item.originalname)))
            sys.setprofile(None)

    sys.setprofile(watch)
    try:
        return (yield)
    finally:
        sys.setprofile(None)


def pytest_runtest_logreport(report):
    ours = dict(report.user_properties).get("ours")
    expected = _PREFIX in getattr(report, "wasxfail", "")
    if ours and report.when == "call" and (expected or not report.skipped):
        module, function = ours
        _passed[module][function].append(report.passed)


def pytest_terminal_summary(terminalreporter):
    """Each function counts once, as the share of its parameter sets that pass."""
    shares = {
        f"`{module.removeprefix('sklearn.').replace('.', '/')}.py`": [*map(fmean, each.values())]
        for module, each in sorted(_passed.items())
    }
    if shares:
        shares["All"] = [share for each in shares.values() for share in each]
        terminalreporter.write_line("\n| File | Test functions | Passed |\n|---|---|---|")
    for name, each in shares.items():
        terminalreporter.write_line(f"| {name} | {len(each)} | {fmean(each):.1%} |")
