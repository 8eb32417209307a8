import pytest


@pytest.fixture(scope="module")
def species(puppet_species):
    return puppet_species
