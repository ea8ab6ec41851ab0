"""`export --format parquet`: the tables, and what parallel, killed and repeated exports leave."""
import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BUILD, PANOHEAP, ROOT, build, panoheap, record, run
from histories import caveats_of, export, need_duckdb, trend
from series import library_variables

TABLES = ["frames", "runs", "sites", "stacks", "systems"]
FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    need_duckdb()
    folder = tmp_path_factory.mktemp("traces")
    game = build("commits.c", folder)
    return [record(folder, game, 100_000, name=f"{number}.pht") for number in range(4)]


def sql(history, query, **options):
    query = re.sub(r"\{(\w+)\}", r"'schema=1/*/*/*/\1.parquet'", query)
    return run(BUILD / "tests/unit/history/run_sql", query, cwd=history, env=library_variables(),
               **options).stdout.splitlines()


def files_in(history):
    return sorted(path.name for path in history.rglob("*") if path.is_file())


def test_the_tables_add_up_to_the_summary(traces, tmp_path):
    export(traces[0], tmp_path, "commit=abc")
    summary = traces[0].json("summary")
    expected = f"{summary['peak_bytes']} {summary['allocations']} {summary['allocated_bytes']}"
    rest = "sum(allocations), sum(allocated_bytes))"
    assert sql(tmp_path, f"""SELECT concat_ws(' ', max(peak_bytes), {rest} FROM {{runs}} UNION ALL
        SELECT concat_ws(' ', max(peak_bytes), {rest} FROM {{frames}} UNION ALL
        SELECT concat_ws(' ', sum(peak_bytes), {rest} FROM {{systems}} UNION ALL
        SELECT concat_ws(' ', sum(total_peak_bytes), {rest} FROM {{sites}}""") == [expected] * 4
    assert sql(tmp_path, """SELECT concat_ws(' ', system, function, peak_bytes) FROM {sites}
        JOIN {stacks} USING (run, site) WHERE depth = 0 ORDER BY peak_bytes""") == \
        ["audio open_mixer 50000", "audio load_sounds 100000", "render load_textures 2000000"]


def test_the_manual_has_every_column_and_its_query_works(traces, tmp_path):
    export(traces[0], tmp_path / "history", "commit=abc")
    manual = (ROOT / "docs/history.md").read_text()
    schema = manual.split("## The folder")[1]
    columns = sql(tmp_path / "history", "SELECT name FROM parquet_schema('**/*.parquet') "
                  "WHERE type IS NOT NULL AND name NOT IN ('key', 'value')")
    assert len(columns) > 60
    assert [name for name in columns if f"`{name}`" not in schema] == []
    [query] = re.findall(r"```sql\n(.*?)```", manual, re.S)
    assert sql(tmp_path, query) == ["abc"]


def test_the_ids_of_a_released_trace_never_change(traces, tmp_path):
    """Otherwise every history would lose track of its sites, and count a trace twice."""
    export(FIXTURES / "format-2.pht", tmp_path)
    assert sql(tmp_path, "SELECT run || ' ' || md5(string_agg(site || owner ORDER BY site)) "
               "FROM {sites} GROUP BY run") == \
        ["3fc4f245abe04e4676d664d6f15b41d4 8ef3b1ac214917e8ca1e8dbbd881950d"]


def test_the_same_trace_counts_once_and_keeps_its_first_labels(traces, tmp_path):
    history, copy = tmp_path / "history", shutil.copy(traces[0].path, tmp_path)
    export(traces[0], history, "commit=a", "os=b")
    assert "counts it once" in export(copy, history, "os=b", "commit=a").stderr
    said = export(copy, history, "commit=c", "os=b").stderr
    assert "with other labels" in said
    assert [entry["label"] for entry in trend(history)["runs"]] == ["a"]
    shutil.rmtree(re.search(r"remove (\S+)", said)[1])
    export(copy, history, "commit=c")
    assert [entry["label"] for entry in trend(history)["runs"]] == ["c"]


def test_parallel_exports_neither_collide_nor_repeat(traces, tmp_path):
    history = tmp_path / "new/history"
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda job: export(traces[job % 4], history, f"commit={job % 4}"), range(8)))
    assert [entry["label"] for entry in trend(history)["runs"]] == ["0", "1", "2", "3"]
    assert files_in(history) == sorted(f"{table}.parquet" for table in TABLES * 4)


def export_with(fault, trace, history):
    call = fault.split(":")[0]
    return run("strace", "-o", "/dev/null", f"-etrace={call}", f"-einject={fault}", PANOHEAP,
               "export", trace.path, "--format=parquet", "-o", history, "--label=commit=b",
               status=None)


@pytest.mark.parametrize("call, when", [("fsync", 1), ("fsync", 5), ("/^rename", 6)])
def test_a_killed_export_leaves_no_part_of_a_run(traces, tmp_path, call, when):
    export(traces[0], tmp_path, "commit=a")
    assert export_with(f"{call}:signal=KILL:when={when}", traces[1], tmp_path).returncode == -9
    assert len(list(tmp_path.glob("schema=1/*/*/*/*"))) == len(TABLES)
    assert len(trend(tmp_path)["runs"]) == 1
    assert len(sql(tmp_path, "SELECT file_name FROM parquet_file_metadata('**/*.parquet')")) == \
        len(TABLES) * (1 if call == "fsync" else 2)

    [staging] = tmp_path.glob("_incoming/*")
    os.utime(staging, (0, time.time() - 2 * 24 * 3600))
    export(traces[1], tmp_path, "commit=b")
    assert len(files_in(tmp_path)) == 2 * len(TABLES)


def test_a_cancelled_export_finishes_and_a_full_disk_leaves_nothing(traces, tmp_path):
    done = export_with("fsync:error=ENOSPC:when=3", traces[0], tmp_path)
    assert (done.returncode, files_in(tmp_path)) == (2, []) and "No space left" in done.stderr
    assert export_with("fsync:signal=TERM:when=2", traces[0], tmp_path).returncode == -15
    assert len(list(tmp_path.glob("schema=1/*/*/*/*"))) == len(files_in(tmp_path)) == len(TABLES)


def test_labels_and_the_folders_name_stay_text(traces, tmp_path):
    texts = ["007", "1e5", "NULL", "", "'); DROP TABLE runs; --", '"a"\\', "../../x/y", "a=b", "*",
             "%2F", "2026-01-01", " 世界 🎮\n\t\x1b[31m", "x" * 100_000]
    labels = {f"key{number}": text for number, text in enumerate(texts)} | \
        {text: "value" for text in texts[:-1] if text and "=" not in text} | {"KEY0": "other"}
    history = "~/it's [a]* day=1"
    export(traces[0], history, *map("=".join, labels.items()), cwd=tmp_path)
    answer = trend(history, "--where", f"key4={texts[4]}", by="key0", cwd=tmp_path)
    assert [(entry["label"], entry["labels"]) for entry in answer["runs"]] == [("007", labels)]
    assert len(files_in(tmp_path / history)) == len(files_in(tmp_path)) == len(TABLES)
    assert "\x1b" not in panoheap("trend", history, "--by=key11", cwd=tmp_path).stdout


@pytest.mark.parametrize("arguments, cause", [
    ("--format parquet", "name it with -o"),
    ("--format parquet -o s3://bucket", "not a URL"),
    ("--format parquet -o h --label commit", "KEY=VALUE"),
    ("--format parquet -o h --label =a", "KEY=VALUE"),
    ("--format parquet -o h --label a=1 --label a=2", "twice"),
    ("--format parquet -o h --label a=\udcff", "UTF-8"),
    ("--format parquet -o /dev/null/h", "cannot make the folder"),
    ("--format csv --label a=1", "only --format parquet")])
def test_a_bad_export_is_refused(traces, tmp_path, arguments, cause):
    assert cause in panoheap(
        "export", traces[0].path, *arguments.split(), status=2, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_newer_schema_is_refused(traces, tmp_path):
    export(traces[0], tmp_path, "commit=a")
    (tmp_path / "schema=2").mkdir()
    assert "schema 2" in export(traces[1], tmp_path, status=2).stderr
    assert "newer panoheap" in panoheap("trend", tmp_path, "--by=commit", status=2).stderr


def test_a_damaged_file_is_named(traces, tmp_path):
    export(traces[0], tmp_path, "commit=a")
    [path] = tmp_path.rglob("systems.parquet")
    os.truncate(path, 100)
    assert str(path) in panoheap("trend", tmp_path, "--by=commit", status=2).stderr


def test_a_run_without_its_table_is_named(traces, tmp_path):
    export(traces[0], tmp_path, "commit=a")
    [path] = tmp_path.rglob("runs.parquet")
    path.unlink()
    assert str(path) in panoheap("trend", tmp_path, "--by=commit", status=2).stderr
    export(traces[1], tmp_path, "commit=b")
    assert path.parent.name in caveats_of(trend(tmp_path))["unreadable_runs"]


def test_without_duckdb_only_the_history_stops(traces, tmp_path):
    env = {"PANOHEAP_DUCKDB": "/no/libduckdb.so"}
    export(traces[0], tmp_path, "commit=a")
    for said in (export(traces[1], tmp_path, env=env, status=2).stderr,
                 panoheap("trend", tmp_path, "--by=commit", env=env, status=2).stderr):
        assert f"run {ROOT}/scripts/get-duckdb" in said and "/no/libduckdb.so" in said
    assert "load_sounds" in traces[0].text("export", "--format=folded", env=env)


def test_duckdb_gets_no_extension_by_itself(traces, tmp_path):
    assert sql(tmp_path, "SELECT value FROM duckdb_settings() "
               "WHERE name LIKE 'auto%_known_extensions'") == ["false", "false"]


def test_an_installation_finds_the_duckdb_of_its_user_or_its_own(traces, tmp_path):
    library = BUILD / "panoheap-duckdb"
    if not library.exists():
        pytest.skip("this build uses the system's DuckDB")
    (tmp_path / "bin").mkdir()
    program = shutil.copy(PANOHEAP, tmp_path / "bin")
    for folder in tmp_path / "bin", tmp_path / "home/.local/share":
        folder.mkdir(parents=True, exist_ok=True)
        (folder / library.name).symlink_to(library)
        run("env", "-i", f"HOME={tmp_path}/home", program, "export", traces[0].path,
            "--format=parquet", "-o", tmp_path / "history")
        (folder / library.name).unlink()
