import pytest

from harness import build

pytest.register_assert_rewrite("attaching")


@pytest.fixture(scope="session")
def places(tmp_path_factory):
    return build("attach/places.c", tmp_path_factory.mktemp("places"), "-march=native", "-Wl,-z,now")
