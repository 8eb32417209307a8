import pytest

from lab.hub_client import serving
from owner import environment

environment.need("hub")


@pytest.fixture(scope="module")
def hub(long_lived):
    with serving(long_lived, "--port", "0") as hub:
        yield hub
