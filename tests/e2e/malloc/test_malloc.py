"""libpanoheap-malloc.so under real programs."""
import os
import re
import signal
import sys

import pytest

from harness import BUILD, LOADER, PANOHEAP, PROGRAMS, ROOT, build, run

LIBRARY = BUILD / "libpanoheap-malloc.so"
FLAGS = ("-D_GNU_SOURCE", "-fno-builtin", "-w", "-Wl,-z,now")
LINKED = (f"-L{BUILD}", "-lpanoheap-malloc", f"-Wl,-rpath,{BUILD}")


def on_malloc(*command, env=None, status=0, cwd=None, **settings):
    variables = {f"PANOHEAP_MALLOC_{name.upper()}": value for name, value in settings.items()}
    return run(*command, env={"LD_PRELOAD": LIBRARY, **variables, **(env or {})}, status=status,
               cwd=cwd)


def numbers(text):
    return {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", text)}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("malloc")
    return lambda name: (folder / name if (folder / name).exists()
                         else build(f"malloc/{name}.c", folder, *FLAGS))


@pytest.mark.parametrize("scenario, settings", [
    ("alignment", {}),
    ("overflow", {}),
    ("zero_sizes", {}),
    ("contents_and_errno", {}),
    ("contents_and_errno", {"reserve": "4M", "ceiling": "0", "huge_pages": 1}),
    ("survivors_keep_their_contents_and_their_holes_are_used", {}),
    ("growing_buffers_are_seldom_moved", {}),
    ("before_constructors", {"reserve": "8M"}),
    ("glibc_blocks", {}),
    ("exhaustion", {}),
    ("guard_pages_are_left_alone", {}),
    ("fork_after_more_than_the_machine_has", {"huge_pages": 0}),
    ("another_mapping_in_the_way", {}),
    ("starts_small_and_leaves_calloc_untouched", {"huge_pages": 0}),
    ("trim_keeps_to_its_budget_and_the_reserve", {"reserve": "8M", "huge_pages": 0}),
    ("ceiling", {"ceiling": "32M", "huge_pages": 0}),
])
def test_contract(program, scenario, settings):
    assert on_malloc(program("contract"), scenario, **settings).stderr == ""


@pytest.mark.parametrize("size", [40, 4000, 40000, 4000000])
@pytest.mark.parametrize("scenario", [
    "free_twice", "free_twice_on_another_thread", "free_twice_what_an_ended_thread_made"])
def test_a_double_free_aborts_with_a_message(program, scenario, size):
    done = on_malloc(program("contract"), scenario, env={"SIZE": size}, status=-signal.SIGABRT)
    assert done.stdout == "once\n"
    assert re.match(r"panoheap-malloc: double .*free of 0x\w+; `panoheap record --guard`",
                    done.stderr)


@pytest.mark.parametrize("scenario", [
    "trading_threads_lose_nothing",
    "traded_survivors_lose_nothing",
    "fork_with_threads",
    "producer_and_consumer_stay_small",
    "an_ended_threads_memory_is_reused",
    "a_sleeping_threads_memory_is_reused",
    "a_sleeping_threads_memory_serves_large_blocks",
    "short_threads_and_late_destructors_leave_nothing",
    "more_threads_than_heaps",
])
def test_threads(program, scenario):
    on_malloc(program("threads"), scenario)


@pytest.mark.parametrize("scenario, env", [
    ("vfork_waits", {}), ("clone_vm_waits", {}), ("fork_goes_on", {}), ("bare_fork_goes_on", {}),
    ("clone_goes_on", {}), ("child_with_the_same_pid_goes_on", {}),
    ("fork_goes_on", {"OLD_KERNEL": 1})])
def test_a_child_that_starts_while_the_heap_grows(program, scenario, env):
    done = on_malloc(program("children"), scenario, env=env, status=None)
    if done.returncode == 77:
        pytest.skip("this user cannot make namespaces")
    assert (done.returncode, done.stderr) == (0, "")


SPARSE_SIZES = [200_000, 300_000, 3 << 20, 256 << 20]


@pytest.mark.parametrize("size", SPARSE_SIZES)
@pytest.mark.parametrize("scenario", ["calloc_again", "calloc_after_malloc", "realloc_moves"])
def test_untouched_pages_stay_out_of_the_resident_set(program, scenario, size):
    done = on_malloc(program("sparse"), scenario, env={"SIZE": size}, huge_pages=0)
    assert numbers(done.stdout)["grown_mib"] < 32


@pytest.mark.parametrize("scenario, size, reserve", [
    *(("contents_are_right", size, reserve) for size in (70_001, 1_500_001, 34_000_001)
      for reserve in ("0", "4M")),
    ("contents_are_right", 34_000_001, "48M"), ("locked_contents_are_right", 34_000_001, "0"),
    ("warm_memory_stays_warm", 8 << 20, "0"), ("warm_memory_stays_warm", 40 << 20, "48M")])
def test_calloc_and_realloc_of_used_memory(program, scenario, size, reserve):
    on_malloc(program("sparse"), scenario, env={"SIZE": size}, reserve=reserve)


@pytest.mark.parametrize("scenario, settings", [
    ("goes_back_without_a_call", {}),
    ("goes_back_around_survivors", {}),
    ("goes_back_when_the_survivors_end", {}),
    ("goes_back_when_another_thread_frees", {}),
    ("goes_back_in_a_forked_child", {}),
    ("a_small_part_goes_back_too", {}),
    ("gaps_go_back_while_larger_blocks_load", {}),
    ("the_thread_takes_no_signal", {"reserve": "2M", "background": 1}),
    ("malloc_trim_reaches_around_survivors", {"background": 0}),
    ("a_refused_thread_is_done_without", {"background": 1}),
    ("a_filter_that_kills_finds_no_thread", {}),
    ("goes_back_under_a_filter", {"background": 1}),
    ("goes_back_when_blocks_shrink", {}),
    ("the_thread_leaves_its_starters_core_and_priority", {}),
    ("starts_no_thread", {"reserve": "8M"}),
    ("starts_no_thread", {"ceiling": "1G"}),
    ("starts_no_thread", {"background": 0}),
    ("starts_no_thread", {"env": {"LEVEL_MIB": 10}}),
])
def test_the_end_of_a_level(program, scenario, settings):
    on_malloc(program("levels"), scenario, huge_pages=0, **settings)


def test_the_end_of_a_level_under_a_filter_while_recording(program, tmp_path):
    run(PANOHEAP, "record", "--malloc", "-o", tmp_path / "run.pht", "--", program("levels"),
        "a_filter_that_kills_finds_no_thread")


@pytest.mark.parametrize("mremap", [None, "in pieces", "stuck", "refused"])
def test_two_buffers_grown_by_realloc(program, mremap):
    done = on_malloc(program("levels"), "grown_buffers_keep_their_contents", huge_pages=0,
                     env={"MREMAP": mremap} if mremap else {}, background=0)
    if mremap in (None, "in pieces"):
        assert numbers(done.stdout)["peak_mib"] <= 66  # they hold 61


@pytest.mark.parametrize("pattern", ["threads", "survivors", "calloc", "fibers", "fibers64",
                                     "packets", "table"])
def test_field_patterns_peak_near_glibc(pattern, tmp_path):
    field = build(ROOT / "tests/bench/malloc/field.c", tmp_path)
    ours, glibc = (numbers(done.stdout)["peak_kib"]
                   for done in (on_malloc(field, pattern, huge_pages=0), run(field, pattern)))
    assert ours <= 1.2 * glibc + 1024


def test_threads_are_clean_under_tsan(tmp_path):
    core = [path for path in ROOT.glob("src/malloc/*.c") if path.stem not in ("entry", "new")]
    wrapped = ("malloc", "free", "realloc", "malloc_trim", "phi_system_unused_address")
    threads = build("malloc/threads.c", tmp_path, *FLAGS, "-O1", "-fsanitize=thread",
                    "-DPHI_ASSERTIONS",
                    f"-I{ROOT}/src", *core, ROOT / "src/alloc/tlsf.c", ROOT / "src/base/loaded.c",
                    PROGRAMS / "malloc/sanitized.c", *(f"-Wl,--wrap={name}" for name in wrapped))
    # The last one counts on finding the sleeper's heap unlocked.
    for scenario, background in [("trading_threads_lose_nothing", 1),
                                 ("traded_survivors_lose_nothing", 1),
                                 ("a_sleeping_threads_memory_is_reused", 0)]:
        run(threads, scenario, env={"TSAN_OPTIONS": "halt_on_error=1:atexit_sleep_ms=0",
                                    "PANOHEAP_MALLOC_BACKGROUND": background})


@pytest.mark.parametrize("scenario", ["one_thread", "three_threads"])
def test_within_the_reserve_there_is_no_fault_and_no_system_call(program, scenario):
    done = on_malloc(program("promise"), scenario, reserve="256M", stats=1)
    assert numbers(done.stdout) == {"faults": 0, "system_calls": 0}
    assert numbers(done.stderr)["growths"] == 0


def test_growth_past_the_reserve_works_and_is_counted(program):
    done = on_malloc(program("promise"), "one_thread", reserve="32M", stats=1)
    by_kernel, by_library = numbers(done.stdout), numbers(done.stderr)
    assert by_kernel["faults"] > 0 and by_library["growths"] > 0
    assert by_kernel["system_calls"] == by_library["system_calls"] > 0
    assert by_library["reach_bytes"] > 64 << 20


def test_without_a_reserve_warm_levels_take_few_faults_and_little_more_memory(tmp_path):
    tail = build(ROOT / "tests/bench/malloc/tail.c", tmp_path)
    # On a slow machine, the background thread would find time to give a level's memory back.
    ours, glibc = numbers(on_malloc(tail, background=0).stdout), numbers(run(tail).stdout)
    assert ours["faults"] <= 14 and ours["rss_mib"] <= 1.25 * glibc["rss_mib"]


def test_no_call_waits_for_a_frozen_thread(program):
    done = on_malloc(program("promise"), "beside_a_frozen_thread", reserve="64M")
    assert numbers(done.stdout) == {"system_calls": 0}


@pytest.mark.parametrize("text, mebibytes", [
    ("8M", 8), (" 8 mib ", 8), ("8192k", 8), ("8388608", 8), ("0.0078125G", 8), ("10MB", 10),
    ("3M", 4), ("0", 0), ("", 0)])
def test_the_reserve_as_people_write_it(text, mebibytes):
    said = on_malloc("/bin/true", reserve=text, stats="Yes").stderr
    assert said.count("\n") == 1 and numbers(said)["reserve_bytes"] == mebibytes << 20


@pytest.mark.parametrize("name, text, advice", [
    ("reserve", "lots", "like 512M"), ("reserve", "-1", "like 512M"),
    ("reserve", "1,5G", "like 512M"), ("ceiling", "1.5", "like 512M"),
    ("reserve", "900T", "running without a reserve"), ("huge_pages", "maybe", "1 or 0")])
def test_a_bad_setting_is_named_and_the_program_runs(name, text, advice):
    done = on_malloc("/bin/echo", "ran", **{name: text})
    assert done.stdout == "ran\n" and done.stderr.count("\n") == 1
    assert f"PANOHEAP_MALLOC_{name.upper()}" in done.stderr and advice in done.stderr


def test_settings_can_skip_a_launcher():
    said = on_malloc("/bin/bash", "-c", "/bin/true; /bin/false; :", reserve="8M", stats=1,
                     program="true").stderr
    assert said.count("\n") == 1 and numbers(said)["reserve_bytes"] == 8 << 20


def test_it_can_be_linked(tmp_path):
    linked = build("malloc/contract.c", tmp_path, *FLAGS, *LINKED)
    run(linked, "before_constructors", env={"PANOHEAP_MALLOC_RESERVE": "8M"})


def test_it_exports_the_listed_names_and_needs_only_libc():
    names = run("nm", "-D", "--defined-only", "--format=just-symbols", LIBRARY).stdout.split()
    listed = re.findall(r"(\w+);", (ROOT / "src/malloc/exports.map").read_text())
    assert sorted(name for name in names if not name.startswith("_Z")) == sorted(listed)
    assert len(names) == len(listed) + 20
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", LIBRARY).stdout)
    assert set(needed) <= {"libc.so.6", LOADER.name}


def test_operators_in_a_program_and_in_a_c_programs_plugin(program, tmp_path):
    on_malloc(build("malloc/operators.cpp", tmp_path, *FLAGS))
    plugin = build("malloc/operators.cpp", tmp_path, *FLAGS, "-shared", "-fPIC", name="p.so")
    on_malloc(program("host"), plugin)
    run(build("malloc/host.c", tmp_path, *FLAGS, *LINKED), plugin)


@pytest.mark.parametrize("linking", [["-c"], ["-shared", "-fPIC", "-Wl,-Bsymbolic-functions"]],
                         ids=["program", "library"])
def test_a_games_own_operator_new_gets_every_form(tmp_path, linking):
    own = build("malloc/replacement.cpp", tmp_path, *linking, name="own.o")
    on_malloc(build("malloc/operators.cpp", tmp_path, *FLAGS, "-DREPLACED", own))


def test_a_deepbind_plugin_shares_the_allocator(program, tmp_path):
    plugin = build("malloc/host.c", tmp_path, *FLAGS, "-DPLUGIN", "-shared", "-fPIC", name="p.so")
    on_malloc(program("host"), plugin, "deep")


@pytest.mark.parametrize("command", [
    [sys.executable, "-c", "import ast, argparse, concurrent.futures as f, inspect, zlib\n"
     "work = lambda n: zlib.crc32(ast.dump(ast.parse(inspect.getsource(argparse) * n)).encode())\n"
     "print(list(f.ThreadPoolExecutor(3).map(work, [1, 2, 1])))"],
    ["gcc", "-O2", "-S", "-o", "-", f"-I{ROOT}/src", ROOT / "src/alloc/tlsf.c"],
    ["sh", "-ec", 'export GIT_DIR=$(mktemp -d -p .) GIT_WORK_TREE="$0"; git init -q; '
     "git add -f \"$0\"; tree=$(git write-tree); git ls-tree -r $tree; "
     "echo $tree | git pack-objects -q --revs --threads=2 --stdout | "
     "git index-pack --stdin --strict >/dev/null", ROOT / "src"],
], ids=["python3", "gcc", "git"])
def test_real_work_gives_the_same_result(command, tmp_path):
    env = {"PYTHONMALLOC": "malloc"}
    ours = on_malloc(*command, env=env, cwd=tmp_path, stats=1)
    assert "reach_bytes" in ours.stderr
    assert ours.stdout == run(*command, env=env, cwd=tmp_path).stdout != ""


FULL_LENGTH = pytest.mark.skipif(not os.environ.get("PANOHEAP_TEST_GAMES"),
                                 reason="run with scripts/test --games")


@pytest.mark.parametrize("game, settings", [
    ("godot", {"WORKLOAD_FRAMES": 30, "WORKLOAD_THREADS": 4}),
    *(pytest.param(game, {}, marks=FULL_LENGTH) for game in
      ("godot", "godot-gl", "love", "doom", "vkcube", "openttd", "wesnoth", "minetest"))])
def test_a_game_runs_to_its_end_within_a_reserve(game, settings):
    done = run(ROOT / "tests/games/workload", game, "env", f"LD_PRELOAD={LIBRARY}",
               "PANOHEAP_MALLOC_RESERVE=512M", "PANOHEAP_MALLOC_STATS=1", env=settings,
               status=255 if game == "doom" else 0, timeout=330)
    counts = numbers(re.findall(r"panoheap-malloc: .*", done.stderr)[-1])
    assert counts["reach_bytes"] > 8 << 20 and counts["growths"] == counts["system_calls"] == 0
