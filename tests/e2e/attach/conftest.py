import pytest

from harness import build

pytest.register_assert_rewrite("attaching")


@pytest.fixture(scope="session")
def places(tmp_path_factory):
    folder = tmp_path_factory.mktemp("places")
    return build("attach/places.c", folder, "-march=native", "-Wl,-z,now")
