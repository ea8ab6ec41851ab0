"""Drives tests/programs/record/puppet.c while it is being recorded."""
import os
import signal
import subprocess
import time

from harness import PANOHEAP, PRELOAD, Trace


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


class Puppet:
    def __init__(self, program, folder, *flags, bare=False, before=(), launcher=()):
        self.trace = Trace(folder / "puppet.pht")
        start = ["env", f"LD_PRELOAD={PRELOAD}", f"PANOHEAP_OUTPUT={self.trace.path}"] if bare \
            else [PANOHEAP, "record", "-o", self.trace.path, *flags, "--"]
        self.process = subprocess.Popen([*before, *start, *launcher, program], text=True, bufsize=1,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        stderr=subprocess.PIPE, start_new_session=True, cwd=folder)
        self.pid = int(self.process.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            os.killpg(self.process.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        self.process.__exit__(None, None, None)

    def do(self, orders):
        """Returns how many interrupts the game has handled."""
        for order in orders:
            self.process.stdin.write(order)
            self.process.stdin.flush()
            answer = int(self.process.stdout.readline())
        return answer

    def finish(self, orders=""):
        """Returns the exit status and standard error."""
        stderr = self.process.communicate(orders, timeout=60)[1]
        return self.process.returncode, stderr
