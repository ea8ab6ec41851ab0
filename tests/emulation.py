"""What cannot be tested under qemu-user, by the reason. scripts/test --on arm64 skips it."""
import os
import re
from pathlib import Path

# Patterns for a test's "FILE::NAME[PARAMETERS]".
TESTS = {
    "qemu-user has no ptrace": r"e2e/scan/|e2e/attach/|every_command_of_the_tutorial",
    "qemu-user has no seccomp":
        r"test_seccomp\.py|without_breakpoints|breakpoints_are_forbidden|code_may_not_be_changed"
        r"|within_the_reserve_there|growth_past_the_reserve|for_a_frozen_thread",
    "qemu-user makes a fork of vfork":
        r"spawn_and_wait|child_that_starts_while|own_wait_and_exec\[vfork"
        r"|without_matplotlib.*\[python",
    "qemu-user cannot fork without SIGCHLD": r"each_signal_once\[group",
    "qemu-user ignores MADV_FREE and MADV_REMOVE": r"\[(lazy|shared)_pool\]",
    "qemu-user has a table entry for each mapped page": r"more_than_the_machine_has",
    "qemu-user ignores RLIMIT_AS":
        r"test_contract\[exhaustion|a_set_that_cannot_grow|that_lacks_address_space",
    "qemu-user's own memory and thread are counted too":
        r"trim_keeps_to|the_end_of_a_level|max_rss_sees_a_peak|times_mappings_faults"
        r"|next_sampled_run_can_pass\[1|from_another_container|each_part_is_found"
        r"|other_allocators_own_their|party_narrows_the_stacks|guards_tables_are_left_out"
        r"|its_parents_blocks_and_mappings|game_that_may_not_be_read|suggested_reserve_is_enough"
        r"|empty_heap_that_shutdown_leaves|page_agrees_and_has_no_remainder",
    "qemu-user may refuse brk, which changes malloc's layout": r"pages_are_pinned_only_once",
    "qemu-user is too slow for these times": r"has_its_own_snapshot|count_as_ten_nanoseconds",
    "qemu-user needs the /proc of its own PID namespace":
        r"a_missing_proc_is|proc_of_another_pid_namespace.*flags0",
    "qemu-user's addresses are small enough to pass for sizes": r"wrong_signature.*for a size of",
    "the sanitizers need another address space than qemu-user's": r"test_sanitize|memory_order",
    "the emulator's namespace has only one user": r"for_an_unprivileged_user|is_named\[setuid",
    "it builds or installs for this machine":
        r"test_(release|configure|package|steam)\w*\.py|is_named\[32-bit",
    "the program under test is installed only for this machine":
        r"real_work_gives_the_same|behind_a_launcher.*unshare",
    "only this machine's DuckDB is installed": r"history/test_(store|trend)\.py",
    "only this machine's Vulkan and EGL are installed": r"e2e/gpu/|mesa_is_a_driver",
}
HAS_LARGE_PAGES = bool(os.environ.get("PANOHEAP_TEST_PAGE"))
if HAS_LARGE_PAGES:
    TESTS["with large pages, qemu-user fails these by itself"] = r"errno_kept|main_leaves_first"

# Patterns for the name of a program that a test runs, or for one of its options.
WORDS = {
    "qemu-user has no ptrace": r"--scan(-at)?(=.*)?|--pid",
    "qemu-user has no seccomp": r"old_kernel",
    "this machine's tool cannot run an arm64 program": r"gdb|ldd|strace|valgrind|heaptrack",
    "the sanitizers need another address space than qemu-user's": r"-fsanitize=(address|thread).*",
    "that compiler is installed only for this machine": r"rustc|go",
}


def obstacle_to_test(name):
    return next((reason for reason, pattern in TESTS.items() if re.search(pattern, name)), None)


def obstacle_to_command(command):
    words = [Path(command[0]).name, *(word for word in command if word.startswith("-"))]
    return next((reason for reason, pattern in WORDS.items()
                 if any(re.fullmatch(pattern, word) for word in words)), None)


def obstacle_in_output(text):
    if "in chocolate-doom was not hooked: there is no free address space" in text:
        return "qemu-user's code buffer and Doom's libraries may leave no room for hooks"
    if HAS_LARGE_PAGES and "libpanoheap-malloc.so' from LD_PRELOAD cannot be preloaded" in text:
        return "with large pages, qemu-user may refuse the path of a second preload"
    found = re.search(r"cannot record (?:/usr/bin/)?(bwrap|python3|unshare): it is not an", text)
    return found and f"{found[1]} is installed only for this machine"


def without_own_lines(text):
    return re.sub(r"(?m)^qemu: uncaught target signal .*\n", "", text)
