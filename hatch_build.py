"""The build step that compiles the kernels into a wheel.

CS233FAST_KERNELS chooses what for: "native", this machine; "portable", all the usual CPUs of its
kind; or "none".
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KIND = os.environ.get("CS233FAST_KERNELS") or "native"


def say(message: str) -> None:
    print(f"cs233fast: {message}", file=sys.stderr, flush=True)
    if (
        not sys.stderr.isatty()
    ):  # pip hides a build's output, and minutes of silence look like a hang
        with contextlib.suppress(OSError), open("/dev/tty", "r+b", buffering=0) as terminal:
            terminal.write(f"\ncs233fast: {message}\n".encode())


class CompileKernels(BuildHookInterface[Any]):
    def dependencies(self) -> list[str]:
        return [] if KIND == "none" else list(self.metadata.config["project"]["dependencies"])

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if KIND not in ("native", "portable", "none"):
            raise ValueError(f"CS233FAST_KERNELS must be native, portable or none, not {KIND!r}.")
        if version == "editable" or KIND == "none":
            return
        say("compiling kernels on all cores, for some minutes. CS233FAST_KERNELS=none skips it.")
        self._folder = tempfile.TemporaryDirectory()  # removed as the build's process ends
        command = [sys.executable, "-m", "cs233fast._ship", KIND, self._folder.name]
        if subprocess.run(command, cwd=self.root, stdout=sys.stderr).returncode:
            say("that failed, so each kernel will compile at its first use.")
            return
        build_data["force_include"][self._folder.name] = "cs233fast/_compiled"
        build_data.update(infer_tag=True, pure_python=False)
