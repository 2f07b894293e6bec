from pathlib import Path

import pytest
from hypothesis import settings

from tests import samples

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def credit_file():
    return Path(__file__).parents[1] / "examples" / "credit.csv"


@pytest.fixture
def births():
    return samples.births()


@pytest.fixture
def loans():
    return samples.loans()
