"""The recordings of tests/programs/analyses, which several test files share."""
import pytest

from harness import PROGRAMS, build, record

MIB = 1 << 20
SAMPLES = PROGRAMS / "analyses/sound/samples.c"


def owner(site, key="stack"):
    """The qualified name of the first function that is no wrapper."""
    name = next(place for place in site[key] if not place.get("wrapper"))["function"]
    return name.split("(")[0]


def by_owner(sites, figure="bytes"):
    totals = {}
    for site in sites:
        totals[owner(site)] = totals.get(owner(site), 0) + site[figure]
    return totals


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def write(folder, text, name="budgets.ini"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def record_scripted(folder, *arguments, flags=(), name="scripted"):
    program = build("analyses/scripted.cpp", folder, *flags, name=name)
    return record(folder, program, *arguments, name=f"{name}.pht")


@pytest.fixture(scope="session", name="game")
def game_fixture(tmp_path_factory):
    return record_scripted(tmp_path_factory.mktemp("scripted"))


@pytest.fixture(scope="session", name="marked")
def marked_fixture(tmp_path_factory):
    return build("analyses/marked.c", tmp_path_factory.mktemp("marked"), SAMPLES)
