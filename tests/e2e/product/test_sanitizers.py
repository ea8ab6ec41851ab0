"""The code outside the game under ASan and UBSan, the ring under TSan, and the parsers fuzzed.

PANOHEAP_TEST_FUZZ_RUNS or PANOHEAP_TEST_FUZZ_SECONDS sets how long each fuzzer goes on.
"""
import fcntl
import os
import re
import shutil

import pytest

from harness import BUILD, ROOT, build, panoheap, record, run

SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
UNITS = ["query/test_stats", "collect/test_order", "trace/test_round_trip"]
INSIDE = ["-D_GNU_SOURCE", f"-I{ROOT}/src"]

# A command may leave its memory to the end of the process; the unit tests may not.
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    """A second build, which parallel workers share."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "sanitized"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "Makefile").exists():
            run(ROOT / "configure", "CC=clang", "--disable-dependency-tracking",
                "--enable-assertions",
                f"CFLAGS=-O0 -g1 {' '.join(SANITIZE)} -fsanitize=fuzzer-no-link", cwd=folder)
        run("make", "-j2", "panoheap", *(f"tests/unit/{unit}" for unit in UNITS), cwd=folder,
            env={"MAKEFLAGS": ""}, timeout=600)
        if not (folder / "libpanoheap.so").exists():
            shutil.copy(BUILD / "libpanoheap.so", folder)
    return folder


def test_the_ring_has_no_data_race(tmp_path):
    program = build(ROOT / "tests/unit/protocol/test_ring.c", tmp_path, *INSIDE,
                    "-fsanitize=thread", "-Wno-tsan", "-lcmocka")
    assert "ThreadSanitizer" not in run("setarch", "-R", program).stderr


@pytest.mark.parametrize("unit", UNITS)
def test_unit_under_sanitizers(sanitized, tmp_path, unit):
    done = run("setarch", "-R", sanitized / "tests/unit" / unit, cwd=tmp_path)
    assert "[  PASSED  ]" in done.stdout + done.stderr


def test_recording_and_every_analysis_under_sanitizers(sanitized, tmp_path):
    def command(*arguments, **options):
        return run("setarch", "-R", sanitized / "panoheap", *arguments, cwd=tmp_path,
                   env=NO_LEAK_CHECK, **options).stdout

    family = build("record/family.c", tmp_path)
    command("record", "-o", "game.pht", "--", "sh", "-c",
            '"$0" fork; "$1" --naive --leak --frames 9', family,
            BUILD / "examples/battle/battle")
    (tmp_path / "game.ini").write_text(command("init", "game.pht"))
    questions = [[name, "game.pht", *json] for json in ([], ["--json"])
                 for name in ("summary", "frames", "peak", "leaks", "spikes", "systems", "faults",
                              "advise")]
    questions += [["export", "game.pht", "--format", name]
                  for name in ("folded", "massif", "heaptrack", "perfetto", "csv")]
    questions += [["check", "game.pht", "--config", "game.ini"], ["diff", "game.pht", "game.pht"],
                  ["leaks", "game.pht", "--process", "family"], ["report", "game.pht", "--json"]]
    for question in questions:
        assert command(*question) == panoheap(*question, cwd=tmp_path).stdout, question


def test_the_index_under_sanitizers(sanitized, tmp_path):
    def command(*arguments, index):
        return run("setarch", "-R", sanitized / "panoheap", *arguments, cwd=tmp_path,
                   env={**NO_LEAK_CHECK, "PANOHEAP_INDEX": index,
                        "XDG_CACHE_HOME": tmp_path}).stdout

    dice = build("analyses/dice.c", tmp_path)
    for index in 2000, 1:  # the second is abandoned, and built again in the cache
        command("record", "-o", "game.pht", "--", dice, 1, 20_000, index=index)
        for question in ["frames"], ["select", "--blocks", "kept"], ["leaks"]:
            question += ["game.pht", "--from", 15, "--to", 35]
            assert command(*question, index=2000) == command(*question, index="off"), question


def test_hooks_are_planned_and_followed_under_sanitizers(sanitized, tmp_path):
    def command(*arguments):
        return run("setarch", "-R", sanitized / "panoheap", *arguments, cwd=tmp_path,
                   env=NO_LEAK_CHECK).stdout

    (tmp_path / "pool.ini").write_text(
        "[heap pool]\nalloc = pool_alloc(size)\nfree = pool_free(ptr)\nmax_bytes = 1 GiB\n")
    command("record", "--config", "pool.ini", "--heaps", "all", "--mark", "function:pool_free",
            "-o", "game.pht", "--", build("heaps/pool.c", tmp_path), "fork")
    question = ["summary", "game.pht", "--json", "--heap", "pool", "--process", "#2"]
    assert command(*question) == panoheap(*question, cwd=tmp_path).stdout


def fuzz(sanitized, target, corpus, usual_runs, *options):
    folder = corpus.parent
    run("clang", *SANITIZE, "-fsanitize=fuzzer", "-g", *INSIDE, f"-I{ROOT}/src/include",
        ROOT / "tests/fuzz" / target, sanitized / "liboffline.a", "-lzstd", "-lxxhash", "-ldw",
        "-lelf", "-lm", "-o", folder / "fuzz")
    runs = os.environ.get("PANOHEAP_TEST_FUZZ_RUNS", usual_runs)
    seconds = os.environ.get("PANOHEAP_TEST_FUZZ_SECONDS")
    length = f"-max_total_time={seconds}" if seconds else f"-runs={runs}"
    done = run("setarch", "-R", folder / "fuzz", corpus, "-seed=1", length, *options,
               "-malloc_limit_mb=128", "-timeout=60", cwd=folder, timeout=None)
    ending = re.search(r"Done (\d+) runs in (\d+) second", done.stderr)
    assert int(ending[2]) >= int(seconds) if seconds else int(ending[1]) == int(runs)
    print(target, ending[0])


def test_the_reader_survives_fuzzing(sanitized, tmp_path, monkeypatch):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    record(corpus, build("record/family.c", tmp_path), "fork", name="fork.pht")
    record(corpus, build("record/measured.c", tmp_path), name="measured.pht")
    record(corpus, build("heaps/zone.c", tmp_path), flags=["--heaps", "all"], name="zone.pht")
    for fixture in ROOT.glob("tests/fixtures/*.pht"):
        shutil.copy(fixture, corpus)
    monkeypatch.setenv("PANOHEAP_INDEX", "500")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    record(corpus, build("analyses/dice.c", tmp_path), 1, 8000, name="indexed.pht")
    fuzz(sanitized, "fuzz_trace.c", corpus, "500", "-max_len=65536")


def test_the_text_parsers_survive_fuzzing(sanitized, tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    shutil.copyfile(ROOT / "examples/ci/panoheap.ini", corpus / "config")
    shutil.copyfile(ROOT / "tests/programs/heaps/awkward.ini", corpus / "hooks")
    (corpus / "wide").write_text("[arena 'a']\r\nmax_bytes = “1.5 GB”", encoding="utf-16")
    (corpus / "suppressions").write_text("# a\nleak:^f*g$\n")
    (corpus / "name").write_text("void a<b>::operator<< <c>(d) const::{lambda()#1} [clone .cold]")
    fuzz(sanitized, "fuzz_config.c", corpus, "3000", "-max_len=600")
