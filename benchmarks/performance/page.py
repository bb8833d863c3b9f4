"""Writing the pages, their pictures and the README's section, from the results of a run."""

import re
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import interrupts
from benchmarks._shared import Record
from benchmarks.large import cluster, mapped
from benchmarks.performance import parts
from benchmarks.performance.machine import ROOT
from benchmarks.race import picture as race_picture
from benchmarks.race import runner, scaling
from benchmarks.race.ceilings import Ceilings
from benchmarks.race.outcome import Result, judge
from benchmarks.race.row import OURS, library
from benchmarks.race.rows import ROWS
from benchmarks.race.work import TEXTBOOK
from benchmarks.sweep import cells
from benchmarks.sweep import picture as sweep_picture

_SPEED_SECTION = re.compile(r"^## Speed\n.*?(?=^## )", re.MULTILINE | re.DOTALL)
# The templates quote the method's constants from these.
_MODULES = {
    module.__name__.split(".")[-1]: module
    for module in (cells, cluster, interrupts, mapped, parts, runner, scaling)
}


def write(folder: Path, destination: Path) -> None:
    import jinja2  # asv imports every module, and has neither of these
    from PIL import Image

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(figure=_figure, fmt=format)
    missing = parts.missing(folder)
    results = {n: parts.load(folder, n) for n in ("run", *parts.PARTS) if n not in missing}
    facts = {"results": results, **results["run"], **_race(results), **_sweep(results), **_MODULES}
    page, losses, speed = (
        templates.get_template(f"{name}.md.jinja").render(facts)
        for name in ("page", "losses", "speed")
    )
    before, after = _SPEED_SECTION.split((ROOT / "README.md").read_text("utf-8"))
    docs = destination / "docs"
    docs.mkdir(exist_ok=True)
    for name, draw, dpi in ("race", race_picture.draw, 90), ("sweep", sweep_picture.draw, 100):
        draw(facts[name]).savefig(path := docs / f"{name}.png", dpi=dpi)
        Image.open(path).convert("RGB").quantize().save(path, optimize=True)  # a smaller file
    (docs / "performance.md").write_text(page, "utf-8")
    (docs / "losses.md").write_text(losses, "utf-8")
    (destination / "README.md").write_text(f"{before}{speed}\n{after}", "utf-8")


def _figure(value: float, digits: int = 3) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def _race(results: Record) -> Record:
    ceilings, outcomes = Ceilings(*results["race/ceilings"]), []
    present, absent = set[str](), set[str]()
    for row in ROWS:
        timed = {name: Result(*result) for name, result in results[f"race/{row.name}"].items()}
        outcomes.append(judge(row, timed))
        for name in row.contenders:
            (present if name in timed else absent).add(library(name))
    return {
        "race": outcomes,
        "race_median": median(outcome.peer.ratio for outcome in outcomes),
        "slower": [outcome for outcome in outcomes if outcome.peer.ratio < 1],
        "peers": sorted(present - {OURS}),
        "absent": sorted(absent),
        "ceilings": ceilings,
        "shares": {
            o.row.name: ceilings.share(TEXTBOOK[o.row.name], o.ours.seconds) for o in outcomes
        },
    }


def _sweep(results: Record) -> Record:
    names = [name for name in results if name.startswith("sweep/")]
    timed = [cells.Cell(*cell) for name in names for cell in results[name]]
    losses = defaultdict(list)  # by algorithm; the algorithms and their cells have the worst first
    for cell in sorted(timed, key=lambda cell: cell.theirs / cell.ours):
        if cell.is_cliff:
            losses[cell.task.split(",")[0]].append(cell)
    return {
        "sweep": timed,
        "unswept": [c for i, c in enumerate(cells.CONDITIONS) if f"sweep/{i}" not in results],
        "sweep_median": median(cell.theirs / cell.ours for cell in timed),
        "losses": dict(losses),
        "n_losses": sum(map(len, losses.values())),
    }
