"""`cs233fast run`: a script or module, as Python would run it, but accelerated."""

import importlib.util
import runpy
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cs233fast.accel import Acceleration, accelerate


class _OnImport:
    """Waits for scikit-learn's import, since a program may set OMP_NUM_THREADS first."""

    def __init__(self, then: Callable[[], object]) -> None:
        self._then = then

    def find_spec(self, name: str, *_: object) -> Any:
        if name != "sklearn":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        sys.meta_path.insert(0, self)  # this may be a query, with no import to follow
        execute = spec.loader.exec_module

        def exec_module(module: types.ModuleType) -> None:
            execute(module)
            self._then()

        spec.loader.exec_module = exec_module
        return spec


def run(words: list[str], is_module: bool, report: bool, check: bool, compare: bool) -> int:
    """`words` has the script or module, and then its own arguments."""
    path, started = Path(words[0]).absolute(), list[Acceleration]()
    sys.argv[:], sys.path[0] = words, str(Path.cwd() if is_module else path.resolve().parent)
    if not (importlib.util.find_spec(words[0].partition(".")[0]) if is_module else path.is_file()):
        print(f"cs233fast run: cannot find {words[0]!r}", file=sys.stderr)
        return 2
    sys.meta_path.insert(
        0, _OnImport(lambda: started.append(accelerate(check=check, compare=compare)))
    )
    try:
        if is_module:
            runpy.run_module(words[0], run_name="__main__", alter_sys=True)
        else:  # runpy would take the module away again, before the program's exit handlers run
            main = sys.modules["__main__"] = types.ModuleType("__main__")
            main.__file__ = str(path)
            exec(compile(path.read_bytes(), path, "exec"), vars(main))
    finally:
        if report or check or compare:
            sys.stdout.flush()
            print((started[0] if started else Acceleration()).report(), file=sys.stderr)
    return 0
