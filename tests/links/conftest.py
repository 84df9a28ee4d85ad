import pytest

from support import synthetic_store
from training.conftest import make_job, padded_everywhere  # noqa: F401


@pytest.fixture(scope="session")
def links_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("links")
    return synthetic_store(folder, task="links", nodes=1500, edges=9000, features=16, classes=4)
