"""Starts the programs of tests/programs/attach, and attaches to them."""
import contextlib
import mmap
import os
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

from harness import PANOHEAP, TIMEOUT_S, Trace, run

ENDS, LAPS, COMMAND = range(3)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def descendants(pid):
    children = [int(word) for task in Path(f"/proc/{pid}/task").iterdir()
                for word in (task / "children").read_text().split()]
    return children + [below for child in children for below in descendants(child)]


class Attachable:
    """A process that a test has started."""

    def __init__(self, folder, pid):
        self.folder, self.pid, self.path = Path(folder), pid, Path(folder) / "late.pht"

    def command_line(self, *flags, prefix=(), program=PANOHEAP):
        return [str(word) for word in
                (*prefix, program, "record", "--pid", self.pid, "-o", self.path, *flags)]

    def attach(self, *flags, duration="20ms", prefix=(), program=PANOHEAP, **options):
        command = self.command_line("--duration", duration, *flags, prefix=prefix, program=program)
        return Trace(self.path, run(*command, **options))

    def refusal(self, *flags, **options):
        message = self.attach(*flags, status=125, **options).recording.stderr
        assert not self.path.exists()
        return message

    @contextlib.contextmanager
    def recording(self, *flags, end=signal.SIGINT, status=0, **options):
        with subprocess.Popen(self.command_line(*flags, **options), stderr=subprocess.PIPE,
                              text=True) as recorder:
            try:
                line = recorder.stderr.readline()
                assert "Ctrl-C ends the recording" in line, line
                yield Trace(self.path, recorder)
                if end:
                    recorder.send_signal(end)
                self.messages = recorder.communicate(timeout=TIMEOUT_S)[1]
                assert recorder.returncode == status, self.messages
            finally:
                recorder.kill()

    def status(self, field):
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(line.split()[1] for line in lines if line.startswith(f"{field}:"))

    def skip_without_breakpoints(self):
        probe = self.attach("--frames", "function:main", status=None).recording
        if "needs hardware breakpoints" in probe.stderr:
            pytest.skip("this machine has no hardware breakpoints")

    @staticmethod
    def has_breakpoints(recorder):
        buffers = Path(f"/proc/{recorder.pid}/maps").read_text().count("perf_event")
        return buffers >= os.cpu_count()

    def shared_segments(self):
        return Path(f"/proc/{self.pid}/maps").read_text().count("/SYSV")


class Running(Attachable):
    """At the end of a `with`, it must end by itself and find that all was well."""

    def __init__(self, folder, program, *arguments, prefix=(), env=None):
        path = Path(folder) / "flags"
        path.write_bytes(bytes(24))
        path.chmod(0o666)
        with path.open("r+b") as file:
            self.flags = mmap.mmap(file.fileno(), 0)
        self.process = subprocess.Popen(
            [str(word) for word in (*prefix, program, path, *arguments)], cwd=folder, text=True,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env={**os.environ, **(env or {})},
            start_new_session=True)
        line = self.process.stdout.readline()
        assert line == "ready\n", line
        pids = [self.process.pid, *(descendants(self.process.pid) if prefix else [])]
        super().__init__(folder, next((pid for pid in pids if Path(f"/proc/{pid}/comm").read_text()
                                       == Path(program).name + "\n"), pids[0]))

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        with self.process:
            try:
                if not failure and self.process.returncode is None:
                    self.set(ENDS, 1)
                    output = self.process.communicate(timeout=TIMEOUT_S)[0]
                    assert (self.process.returncode, output) == (0, "ok\n")
            finally:
                if self.process.poll() is None:
                    os.killpg(self.process.pid, signal.SIGKILL)

    def get(self, index):
        return struct.unpack_from("Q", self.flags, 8 * index)[0]

    def set(self, index, value):
        struct.pack_into("Q", self.flags, 8 * index, value)

    def command(self, number):
        self.set(COMMAND, number)
        wait_until(lambda: not self.get(COMMAND) or self.process.poll() is not None)
        assert self.process.returncode is None, self.process.stdout.read()

    def wait_for_a_lap(self):
        laps = self.get(LAPS)
        wait_until(lambda: self.get(LAPS) > laps or self.process.poll() is not None)
        assert self.process.returncode is None, self.process.stdout.read()

    def record_laps(self, count, **options):
        """Unlike a --duration, this holds whole laps however busy the machine is."""
        with self.recording(**options) as trace:
            for _ in range(count + 1):
                self.wait_for_a_lap()
        return trace
