"""The rings order all that they hand over, by C's memory model and so on Arm too."""
from harness import ROOT, build, run


def test_the_protocol_needs_each_of_its_orderings_and_no_more(tmp_path):
    program = build("protocol/ring_order.c", tmp_path, "-D_GNU_SOURCE", f"-I{ROOT}/src",
                    "-fsanitize=thread", "-Wno-tsan")
    assert run("setarch", "-R", program).stderr == ""
    for word in ("head", "tail", "answer", "pool"):
        for access in ("store", "load"):
            done = run("setarch", "-R", program, word, access, status=66,
                       env={"TSAN_OPTIONS": "halt_on_error=1 symbolize=0"})
            assert "data race" in done.stderr, (word, access)
