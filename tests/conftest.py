"""Real individuals for the tests. Only the model is scripted, and it is served on loopback."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

from kernel import CHECKOUT, read_pins
from lab import stand_in
from lab.server import Server
from lab.throwaway import Throwaway, commit_all, make_species
from mechanisms.archives import fetch, unpack
from tests import direct_line
from tests.maintainer import lightened
from tests.strings import needs

PUPPET = Path(__file__).parent / "kernel/puppet"

for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "CLAUDE_"))]:
    del os.environ[name]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share an individual run in one worker."""
    for item in items:
        if {"long_lived", "caged"} & set(item.fixturenames):
            cage = getattr(item, "callspec", None) and item.callspec.params.get("caged")
            item.add_marker(pytest.mark.xdist_group("-".join([item.path.stem, *(cage or ())])))


@pytest.fixture(scope="session", autouse=True)
def organs(tmp_path_factory):
    """The body's tests find its organs on the PATH, as they do at the gate."""
    folder, cache = tmp_path_factory.mktemp("organs"), tmp_path_factory.getbasetemp() / "cache"
    for name, pin in read_pins((CHECKOUT / "organs.toml").read_bytes(), ["github.com"]).items():
        if shutil.which(name):  # the agent is running them, in its cage
            continue
        unpack(fetch(pin, cache / "pharate/organs"), folder / name, name)
        (program := folder / name / pin["program"]).chmod(0o755)
        os.environ["PATH"] = f"{program.parent}:{os.environ['PATH']}"


@pytest.fixture(scope="session")
def seed_species(tmp_path_factory):
    """The seed with lighter checks, as most tests only pass through the gates."""
    return lightened(make_species(tmp_path_factory.mktemp("seed")))


@pytest.fixture(scope="session")
def puppet_species(tmp_path_factory):
    """The kernel's tests never read the body, so they bring a small one of their own."""
    folder = make_species(tmp_path_factory.mktemp("puppet"), ("body/", "tests/", "organs.toml"))
    shutil.copytree(PUPPET, folder / "body", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "tests/body").mkdir(parents=True)
    (folder / "tests/body/test_puppet.py").write_text(
        "from body import quirk\n\n\ndef test_it():\n    assert callable(quirk.at)\n"
    )
    commit_all(direct_line.install(folder), "A puppet for a body")
    return folder


@pytest.fixture(scope="module")
def species(seed_species):
    return seed_species


@pytest.fixture(scope="module")
def make(species, tmp_path_factory, request):
    """Makes an unborn individual. Each ends by proving that it leaves nothing running."""

    hurried = request.config.getoption("markexpr") and not request.node.get_closest_marker("sdk")

    @contextmanager
    def make(**settings):
        needs(settings.get("cage"))
        with Server(window=settings.pop("window", 200_000)) as model:
            one = Throwaway(tmp_path_factory.mktemp("one").resolve(), species, model)
            one.env["XDG_CACHE_HOME"] = str(tmp_path_factory.getbasetemp() / "cache")
            one.env[direct_line.SWITCH] = "1" if hurried else ""
            one.individual.cache = Path(one.env["XDG_CACHE_HOME"], "pharate")
            one.configure(**settings)
            try:
                yield one
            finally:
                one.kill("kernel")
                assert one.survivors() == []
            assert model.invalid == []

    return make


@pytest.fixture
def unborn(make):
    with make() as one:
        yield one


@pytest.fixture
def one(unborn):
    unborn.up()
    return unborn


@pytest.fixture(scope="module")
def long_lived(make):
    with make() as one:
        one.up()
        yield one


@pytest.fixture
def shared(long_lived):
    """One individual for a whole file, for tests that leave its generation as it is."""
    yield long_lived
    long_lived.model.script = stand_in.script
    long_lived.rest()
    assert long_lived.model.invalid == []
