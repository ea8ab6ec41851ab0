"""What the panorama's tests share: a game with known answers, and names that are not harmless."""
import harness

MIB = 1 << 20
BUDGETS = "[total]\nmax_bytes = 16 MiB\n[system world]\nmax_bytes = 4 MiB\n"
SCRIPT = "</script><script>document.title='run'</script>"
# Each with the text that a reader should see.
NAMES = {SCRIPT: SCRIPT, "$x^{$ <!--": "$x^{$ <!--", "_\"a\" & 'b'": "_\"a\" & 'b'",
         "bell\a\x1b[31m": "bell\\x07\\x1b[31m", "bad\udcff": "bad\ufffd", "音频系统": "音频系统",
         "{{ 7*7 }}": "{{ 7*7 }}"}


def record_known(folder, *arguments, name="game.pht", flags=()):
    program = folder / "known"
    if not program.exists():
        harness.build("report/known.c", folder)
    return harness.record(folder, program, *arguments, name=name, flags=flags)


def record_names(folder):
    program = harness.build("report/names.cpp", folder)
    return harness.record(folder, program, *NAMES)


def draw(trace, *arguments, name="page.html"):
    page = trace.path.with_name(name)
    trace.text("report", "-o", page, *arguments)
    return page
