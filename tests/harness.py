"""Builds test programs, records them with the real preload, and asks the real command."""
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

import emulation

IS_EMULATED = "PANOHEAP_ARM64" in os.environ  # by scripts/on-arm64
ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("PANOHEAP_BUILD", ROOT / "build")).resolve()
PANOHEAP = BUILD / "panoheap"
PRELOAD = BUILD / "libpanoheap.so"
PROGRAMS = ROOT / "tests" / "programs"
TIMEOUT_S = 120
MACHINE = "aarch64" if IS_EMULATED else os.uname().machine
IS_ARM = MACHINE == "aarch64"
LOADER = Path("/lib/ld-linux-aarch64.so.1" if IS_ARM else "/lib64/ld-linux-x86-64.so.2")
BRANCH_PROTECTION = "-mbranch-protection=standard" if IS_ARM else "-fcf-protection"


def run(*command, status=0, env=None, timeout=TIMEOUT_S, **options):
    """Runs a command in a process group of its own. `status=None` accepts any exit status."""
    options.setdefault("stdin", subprocess.DEVNULL)
    command = [str(word) for word in command]
    if IS_EMULATED and (reason := emulation.obstacle_to_command(command)):
        pytest.skip(reason)
    env = {**os.environ, **{key: str(value) for key, value in (env or {}).items()}}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=env,
                          encoding="utf-8", errors="surrogateescape", start_new_session=True,
                          **options) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    if IS_EMULATED:
        stderr = emulation.without_own_lines(stderr)
        if reason := emulation.obstacle_in_output(stderr):
            pytest.skip(reason)
    assert status in (None, process.returncode), \
        f"status {process.returncode}: {' '.join(command)}\n{stdout[-3000:]}\n{stderr[-3000:]}"
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def panoheap(*arguments, **options):
    return run(PANOHEAP, *arguments, **options)


def build(source, folder, *flags, name=None, libraries=("-ldl",)):
    """Compiles a C or C++ file, named from tests/programs, into `folder`."""
    source = PROGRAMS / source
    output = Path(folder) / (name or source.stem)
    run("g++" if source.suffix == ".cpp" else "gcc", "-O2", "-g", "-pthread",
        f"-I{ROOT}/src/include", f"-I{PROGRAMS}", source, "-o", output, *flags, *libraries,
        cwd=folder)
    return output


class Trace:
    def __init__(self, path, recording=None):
        self.path = Path(path)
        self.recording = recording

    def json(self, command, *arguments, **options):
        return json.loads(panoheap(command, self.path, "--json", *arguments, **options).stdout)

    def text(self, command, *arguments, **options):
        return panoheap(command, self.path, *arguments, **options).stdout

    def total(self, metric, function, *arguments):
        """Sums a metric over the stacks that contain `function`."""
        rows = self.text("export", "--format", "folded", "--metric", metric, *arguments)
        return sum(int(value) for stack, value in (row.rsplit(" ", 1) for row in rows.splitlines())
                   if function in (re.split(r"[(.\[ ]", name)[0] for name in stack.split(";")))


def record(folder, *game, flags=(), name="game.pht", **options):
    path = Path(folder) / name
    options.setdefault("cwd", folder)
    return Trace(path, panoheap("record", "-o", path, *flags, "--", *game, **options))
