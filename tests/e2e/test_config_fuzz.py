"""A short, seeded run of the config fuzzer. PANOHEAP_FUZZ_RUNS makes it longer."""
import os
import shutil

from harness import ROOT, run

SOURCES = ["analyze/config.c", "analyze/names.c", "analyze/suppressions.c", "analyze/textfile.c",
           "analyze/wrappers.c", "base/map.c", "base/memory.c", "base/message.c", "base/text.c",
           "base/units.c"]


def test_no_text_crashes_the_parsers(tmp_path):
    run("clang", "-g", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all",
        "-D_GNU_SOURCE", f"-I{ROOT}/src", ROOT / "tests/fuzz/config.c",
        *(ROOT / "src" / source for source in SOURCES), "-o", "fuzz", cwd=tmp_path)
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    shutil.copyfile(ROOT / "examples/ci/panoheap.ini", corpus / "config")
    (corpus / "wide").write_text("[arena 'a']\r\nmax_bytes = “1.5 GB”", encoding="utf-16")
    (corpus / "supp").write_text("# a\nleak:^f*g$\n")
    (corpus / "name").write_text("void a<b>::operator<< <c>(d) const::{lambda()#1} [clone .cold]")
    runs = os.environ.get("PANOHEAP_FUZZ_RUNS", "5000")
    assert f"Done {runs} runs" in run("./fuzz", "-seed=1", f"-runs={runs}", "-max_len=600", corpus,
                                      cwd=tmp_path, timeout=None).stderr
