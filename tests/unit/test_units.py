"""Runs the cmocka program that is built from each tests/unit/FOLDER/test_NAME.c or .cpp."""
import pytest

from harness import BUILD, ROOT, run

UNITS = sorted(source.relative_to(ROOT).with_suffix("")
               for pattern in ("*/test_*.c", "*/test_*.cpp")
               for source in (ROOT / "tests" / "unit").glob(pattern))


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: f"{unit.parent.name}/{unit.name}")
def test_unit(unit, tmp_path):
    done = run(BUILD / unit, cwd=tmp_path)
    assert "[  PASSED  ]" in done.stderr + done.stdout
