"""What cannot be tested under qemu-user, by the reason. scripts/test --on arm64 skips it."""
import re
from pathlib import Path

# Patterns for a test's "FILE::NAME[PARAMETERS]".
TESTS = {
    "qemu-user has no ptrace": r"e2e/scan/|e2e/attach/",
    "qemu-user has no seccomp":
        r"test_seccomp\.py|without_breakpoints|breakpoints_are_forbidden"
        r"|within_the_reserve_there|growth_past_the_reserve|for_a_frozen_thread",
    "qemu-user makes a fork of vfork, and ignores MADV_WIPEONFORK":
        r"spawn_and_wait|child_that_starts_while",
    "qemu-user has a table entry for each mapped page": r"more_than_the_machine_has",
    "qemu-user ignores RLIMIT_AS": r"test_contract\[exhaustion",
    "qemu-user's own memory and thread are counted too": r"trim_keeps_to|the_end_of_a_level",
    "qemu-user's addresses are small enough to pass for sizes": r"wrong_signature.*for a size of",
    "the sanitizers need another address space than qemu-user's": r"test_sanitize|memory_order",
    "it builds or installs for this machine": r"test_(release|configure|package|steam)\w*\.py",
    "only this machine's Mesa is installed": r"e2e/gpu/",
}

# Patterns for the name of a program that a test runs, or for one of its options.
WORDS = {
    "qemu-user has no ptrace": r"--scan(-at)?(=.*)?|--pid",
    "this machine's tool cannot run an arm64 program": r"gdb|strace|valgrind|heaptrack",
    "that compiler is installed only for this machine": r"rustc|go",
}


def obstacle_to_test(name):
    return next((reason for reason, pattern in TESTS.items() if re.search(pattern, name)), None)


def obstacle_to_command(command):
    words = [Path(command[0]).name, *(word for word in command if word.startswith("--"))]
    return next((reason for reason, pattern in WORDS.items()
                 if any(re.fullmatch(pattern, word) for word in words)), None)
