"""record --scan, and what leaks, check and scan make of it."""
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import IS_ARM, PANOHEAP, PRELOAD, Trace, build, panoheap, record, run

ALL = "--no-default-suppressions"
UNDISTURBED = "interruptions 0, lost signals 0, changed errno 0\n"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    built = {name: build(f"scan/{name}.c", folder) for name in ("reach", "contents", "bystanders")}
    built["reach-O0"] = build("scan/reach.c", folder, "-O0", name="reach-O0")
    return built


def scanned(folder, *game, flags=(), **options):
    return record(folder, *game, flags=("--scan", *flags), **options)


def owner(entry):
    return next(place["function"] for place in entry["stack"] if not place.get("wrapper"))


def valgrind(*game):
    """Its heap is moved up, or the loader's counts of cycles would pass for pointers into it."""
    text = run("valgrind", "--leak-check=summary", "--fair-sched=yes",
               "--aspace-minaddr=0x200000000", *game).stderr
    found = re.findall(r"(\w+) lost: ([\d,]+) bytes in ([\d,]+) blocks", text)
    assert len(found) == 3, text
    return {kind: tuple(int(n.replace(",", "")) for n in numbers) for kind, *numbers in found}


def amounts(leaks, key):
    return leaks[f"{key}_bytes"], leaks[f"{key}_blocks"]


@pytest.mark.parametrize("program, shape", [
    *(("reach", shape) for shape in ("lists", "cycles", "interior", "mappings", "threads", "exit")),
    ("reach-O0", "lists,cycles,interior,threads")])
def test_lost_bytes_agree_with_valgrind(programs, tmp_path, program, shape):
    expected = valgrind(programs[program], shape, "lose")
    leaks = scanned(tmp_path, programs[program], shape, "lose").json("leaks", ALL)
    assert expected["definitely"][0] > 0
    assert amounts(leaks, "directly_lost") == expected["definitely"]
    assert amounts(leaks, "indirectly_lost") == expected["indirectly"]
    assert leaks["unreachable_bytes"] == expected["definitely"][0] + expected["indirectly"][0]
    assert leaks["unreachable_bytes"] + leaks["referenced_bytes"] == leaks["total_bytes"]
    assert sum(site["unreachable_bytes"] for site in leaks["sites"]) == leaks["unreachable_bytes"]
    if shape == "interior":
        assert amounts(leaks, "interior") == expected["possibly"]


@pytest.mark.parametrize("flags", [(), ("--malloc",), ("--guard",), ("--guard=pages",)], ids=str)
def test_verdicts_do_not_depend_on_the_allocator(programs, tmp_path, flags):
    game = programs["reach"], "lists,cycles,mappings,threads,exit"
    kept = scanned(tmp_path, *game, "keep", flags=flags).json("leaks", ALL)
    assert kept["unreachable_bytes"] == 0 and kept["referenced_bytes"] > 900_000
    lost = scanned(tmp_path, *game, "lose", flags=flags).json("leaks", ALL)
    assert lost["unreachable_bytes"] == 926_808 + 3976 + 256 + 2776 + 528  # by shape


def test_the_guards_tables_do_not_hide_a_huge_block(programs, tmp_path):
    trace = scanned(tmp_path, programs["reach"], "huge", "lose", flags=["--guard"])
    assert amounts(trace.json("leaks"), "unreachable") == (200 << 20, 1)


def test_the_guards_copy_of_a_signal_action_does_not_hide_a_leak(programs, tmp_path):
    trace = scanned(tmp_path, programs["reach"], "action", "lose", flags=["--guard"])
    assert amounts(trace.json("leaks"), "unreachable") == (4321, 1)


def test_globals_that_share_a_mapping_with_the_heap_are_roots(programs, tmp_path):
    trace = Trace(tmp_path / "game.pht")
    run("setarch", "-R", PANOHEAP, "record", "--scan", "-o", trace.path, "--", programs["reach"],
        "globals", "lose")
    assert amounts(trace.json("leaks"), "unreachable") == (2 * 296, 2)


def test_leaks_reads_as_before_without_a_scan(programs, tmp_path):
    trace = record(tmp_path, programs["reach"], "cycles", "lose")
    assert "unreachable_bytes" not in trace.json("leaks")
    assert "record with --scan" in trace.text("leaks")
    assert "record with --scan" in panoheap("scan", trace.path, status=2).stderr


def test_scans_at_frames_and_marks_see_that_moment(programs, tmp_path):
    trace = record(tmp_path, programs["reach"], "frames", "lose",
                   flags=("--scan-at", "3, level done", "--scan-at", "99,never"))
    assert [(scan["at"], scan["frame"]) for scan in trace.json("scan")["scans"]] == [
        ("frame", 3), ("mark", 7), ("exit", 11)]
    assert "at frame 99" in trace.recording.stderr and "at 'never'" in trace.recording.stderr
    for arguments, lost, unscanned in [
            (("--alive-at", "3"), 3000, 0), (("--alive-at", "5"), 3000, 2000),
            (("--alive-at", "level done"), 7000, 0), (("--from", "4", "--to", "5"), 2000, 0),
            ((), 10000, 0)]:
        leaks = trace.json("leaks", *arguments)
        assert (leaks["unreachable_bytes"], leaks["unscanned_bytes"]) == (lost, unscanned)
    assert "9.77 KiB in 10 blocks lost" in trace.text("leaks")


@pytest.mark.parametrize("point", ["0", "", "1,,2", "99999999999999999999999",
                                   ",".join(map(str, range(1, 40)))])
def test_bad_points_are_refused(tmp_path, point):
    trace = record(tmp_path, "true", flags=("--scan-at", point), status=125)
    assert "--scan-at" in trace.recording.stderr and not trace.path.exists()


def test_bare_preload_scans_too(programs, tmp_path):
    path = tmp_path / "bare.pht"
    run(programs["reach"], "frames", "lose",
        env={"LD_PRELOAD": PRELOAD, "PANOHEAP_OUTPUT": path, "PANOHEAP_SCAN_AT": "2"})
    assert Trace(path).json("leaks", "--alive-at", "2")["unreachable_bytes"] == 2000
    assert Trace(path).json("leaks")["unreachable_bytes"] == 10000


def test_check_limits_lost_bytes(programs, tmp_path):
    def check(trace, text, status):
        (tmp_path / "limits.ini").write_text(text)
        return trace.text("check", "--config", tmp_path / "limits.ini", status=status)

    game = programs["reach"], "frames,cycles"
    lossy = scanned(tmp_path, *game, "lose", name="lossy.pht")
    assert "list" in check(lossy, "[total]\nmax_lost = 13975\n", 1)
    check(lossy, "[total]\nmax_lost = 13976\n", 0)
    check(lossy, "[system top]\nfunction = parent_of\nmax_lost = 88\n", 0)
    check(lossy, "[system top]\nfunction = parent_of\nmax_lost = 87\n", 1)
    (tmp_path / "known.supp").write_text("leak:list\nleak:parent_of\n")
    check(lossy, "[panoheap]\nsuppressions = known.supp\n[total]\nmax_lost = 0\n", 0)
    check(scanned(tmp_path, *game, "keep"), "[total]\nmax_lost = 0\n", 0)
    assert "--scan" in check(record(tmp_path, *game, "keep"), "[total]\nmax_lost = 0\n", 2)


def test_identical_zero_and_untouched_blocks_are_named(programs, tmp_path):
    trace = scanned(tmp_path, programs["contents"], "planted")
    found = trace.json("scan")
    assert [(owner(group), group["blocks"], group["distinct_values"], group["redundant_bytes"])
            for group in found["identical"]] == [("copy_image", 30, 3, 27 * 20008),
                                                 ("copy_text", 1000, 7, 993 * 200)]
    assert [(owner(site), site["bytes"]) for site in found["zero"] + found["untouched"]] in (
        [("clear", 2 << 20), ("reserve", 8 << 20)],
        [("reserve", 8 << 20), ("clear", 2 << 20)])  # with huge pages, untouched reads as zero
    assert 4 << 20 <= found["partly_used_bytes"] + 8192 <= (6 << 20) + 8192
    assert "copy_text" in trace.text("scan")
    assert {owner(item): (item["kind"], item["distinct_values"], item["saves_bytes"])
            for item in trace.json("advise")["advice"]} == {
        "copy_image": ("flyweight", 3, 27 * 20008), "copy_text": ("flyweight", 7, 993 * 200)}


def test_clean_twin_has_none_of_them(programs, tmp_path):
    trace = scanned(tmp_path, programs["contents"], "clean")
    found = trace.json("scan")
    assert not found["identical"] + found["zero"] + found["untouched"] + found["partly_used"]
    assert trace.json("advise")["advice"] == []


def test_what_blocks_hold_does_not_reach_the_trace(programs, tmp_path):
    secret = "correct-horse-battery-staple"
    data = scanned(tmp_path, programs["contents"], "planted", env={"SECRET": secret}).path
    frames = [b"\x28\xb5\x2f\xfd" + part for part in data.read_bytes().split(b"\x28\xb5\x2f\xfd")]
    unpacked = data.read_bytes() + b"".join(
        subprocess.run(["zstd", "-dc"], input=frame, capture_output=True).stdout
        for frame in frames)
    assert b"copy_text" in unpacked
    assert secret.encode() not in unpacked


def test_many_blocks_are_all_judged(programs, tmp_path):
    leaks = scanned(tmp_path, programs["contents"], "many", 400_000).json("leaks")
    assert amounts(leaks, "unreachable") == (100_000 * 32, 100_000)


@pytest.mark.skipif(IS_ARM, reason="there a scan ends some calls with EINTR; see limits.md")
def test_other_threads_notice_nothing_and_lose_nothing(programs, tmp_path):
    trace = record(tmp_path, programs["bystanders"],
                   flags=("--scan-at", ",".join(map(str, range(1, 21)))))
    assert trace.recording.stdout == UNDISTURBED
    assert len(trace.json("scan")["scans"]) == 21
    for frame in range(1, 21):
        assert trace.json("leaks", ALL, "--alive-at", frame)["unreachable_bytes"] == 0


def test_time_slices_can_be_scanned(programs, tmp_path):
    trace = record(tmp_path, programs["bystanders"],
                   flags=("--frames", "time:10ms", "--scan-at", "3"))
    first, last = trace.json("scan")["scans"]
    assert (first["at"], last["at"]) == ("frame", "exit") and first["frame"] > 3


def test_a_refused_scan_keeps_the_recording(programs, tmp_path):
    """An undumpable process is closed to all who lack CAP_SYS_PTRACE."""
    drop = ["setpriv", "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []
    trace = Trace(tmp_path / "game.pht")
    result = run(*drop, PANOHEAP, "record", "--scan-at", "5", "-o", trace.path, "--",
                 programs["bystanders"], "undumpable")
    assert result.stdout == UNDISTURBED
    assert result.stderr.count("the system forbids reading it") == 1
    summary = trace.json("summary")
    assert summary["complete"] and summary["frames"] == 20 and summary["allocations"] > 100
    assert "unreachable_bytes" not in trace.json("leaks")


def wait_until_held(pid):
    deadline = time.monotonic() + 60
    while "tracing stop" not in Path(f"/proc/{pid}/status").read_text():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.parametrize("victim", ["collector", "game"])
def test_a_death_during_the_scan_hangs_nobody(programs, tmp_path, victim):
    script = '"$0" many 1000000 & echo $!; wait $!; echo status $?'
    with subprocess.Popen([PANOHEAP, "record", "--scan", "-o", tmp_path / "game.pht", "--",
                           shutil.which("sh"), "-c", script, programs["contents"]],
                          stdout=subprocess.PIPE, text=True) as recorder:
        game = int(recorder.stdout.readline())
        wait_until_held(game)
        os.kill(recorder.pid if victim == "collector" else game, signal.SIGKILL)
        output, _ = recorder.communicate(timeout=60)
    assert output == ("status 0\n" if victim == "collector" else "status 137\n")
