import pytest
from hypothesis import settings

from spssm.threads import prefer_one_blas_thread
from support import DATA

prefer_one_blas_thread()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of measurement data, which is not part of the project."""
    if not (DATA / "bones").is_dir():
        pytest.skip(f"no data in {DATA}: set SPSSM_DATA")
    return DATA
