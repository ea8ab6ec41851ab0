"""`panoheap trend`, with Spark in place of DuckDB.

usage: spark-submit trend.py HISTORY --by KEY [OPTIONS OF panoheap trend]

HISTORY is a folder, or any URL that Spark reads, such as hdfs://host/history. Spark opens the
files, and panoheap, which only the driver needs, judges the rows. So the answer is the same as
DuckDB's. PANOHEAP names the command if it is not on the path.

panoheap sends a request on each line of a socket, with tabs between its words:

    list    PATTERN         the paths that match a shell pattern
    select  SQL  PATH...    the rows of a query, in which `files` is those Parquet files

Paths are relative to HISTORY. The answer is a line for each row and then an empty one; or a line of
`!` and the text of an error. Tabs part the cells: `n` for NULL, `i` and an integer, `s` and a text,
or `l` and texts that each end with a comma. Every text is UTF-8 in hexadecimal.
"""
import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

from pyspark.sql import SparkSession


class History:
    def __init__(self, spark: Any, location: str) -> None:
        self.spark = spark
        self.path = spark._jvm.org.apache.hadoop.fs.Path
        self.files = self.path(location).getFileSystem(spark._jsc.hadoopConfiguration())
        root = self.files.makeQualified(self.path(location)).toString().rstrip("/")
        self.root = re.sub(r"([][*?{}\\])", r"\\\1", root)  # Spark takes every path for a pattern

    def list(self, pattern: str) -> Iterator[Sequence[object]]:
        for match in self.files.globStatus(self.path(f"{self.root}/{pattern}")) or []:
            yield ["/".join(match.getPath().toString().split("/")[-pattern.count("/") - 1:])]

    def select(self, sql: str, *paths: str) -> Iterable[Sequence[object]]:
        files = self.spark.read.parquet(*(f"{self.root}/{path}" for path in paths))
        files.createOrReplaceTempView("files")
        rows: Iterable[Sequence[object]] = self.spark.sql(sql).toLocalIterator(True)
        return rows


def spell(cell: object) -> str:
    if isinstance(cell, str):
        return "s" + cell.encode().hex()
    if isinstance(cell, list):
        return "l" + "".join(text.encode().hex() + "," for text in cell)
    return "n" if cell is None else f"i{cell}"


def serve(history: History, requests: TextIO, answers: TextIO) -> None:
    for request in requests:
        verb, *words = request.rstrip("\n").split("\t")
        try:
            for row in history.list(*words) if verb == "list" else history.select(*words):
                print(*map(spell, row), sep="\t", file=answers)
            print(file=answers, flush=True)
        except Exception as error:
            print("!" + f"Spark failed: {error}".encode().hex(), file=answers, flush=True)


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0].startswith("-"):
        print(__doc__, end="", file=sys.stderr)
        return 2
    spark = SparkSession.builder.appName("panoheap trend").getOrCreate()
    ours, theirs = socket.socketpair()
    try:
        with theirs:
            command = subprocess.Popen(
                [os.environ.get("PANOHEAP", "panoheap"), "trend", *arguments,
                 f"--engine-socket={theirs.fileno()}"], pass_fds=[theirs.fileno()])
    except OSError as error:
        sys.exit(f"cannot run panoheap: {error}. Put it on the path, or name it in PANOHEAP")
    with ours, ours.makefile("r") as requests, ours.makefile("w") as answers:
        serve(History(spark, arguments[0]), requests, answers)
    spark.stop()
    return command.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
