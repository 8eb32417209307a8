"""Ways to get and run it: a wheel, pip from git, Docker, completion, a local model."""

import os
import shutil
import subprocess
import sys
from itertools import pairwise

import pytest

from kernel import CHECKOUT, Refusal
from lab.throwaway import ENV, git
from owner import docker, models
from tests.strings import complaint

pytestmark = pytest.mark.sdk


def run(*command, **more):
    done = subprocess.run(command, capture_output=True, text=True, env=ENV, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("way", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_install_makes_an_individual_that_runs_with_the_source_gone(unborn, seed_species, way):
    source, site, pip = unborn.root, unborn.folder / "site", [sys.executable, "-m", "pip"]
    wanted = f"git+file://{seed_species}"
    if way == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", unborn.folder, source)
        [wanted] = unborn.folder.glob("*.whl")
    run(*pip, "install", "--target", site, wanted)
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "pharate"}
    assert [path.name for path in (site / "bin").iterdir()] == ["pharate"]
    identity = (unborn.individual.control / "id").read_text()
    shutil.rmtree(source)
    new = ["env", f"PYTHONPATH={site}", site / "bin/pharate", "new", source]
    assert "./inv up" in run(*new, cwd=site)
    assert "is not empty" in subprocess.run(new, capture_output=True, text=True).stderr
    shutil.rmtree(site)
    unborn.attach()
    (unborn.individual.control / "id").write_text(identity)
    unborn.up()
    assert "hello" in unborn.say("hello") and git(source, "status", "--porcelain") == ""
    git(source, "fetch", "-q", "origin")
    assert git(source, "rev-parse", "origin/main") == git(seed_species, "rev-parse", "HEAD")


def test_dockers_command_line_keeps_the_walls_up(unborn, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1234)
    (notes := unborn.folder / "my notes").mkdir()
    unborn.inv("grant", notes, "--read-only")
    words = docker.command(unborn.individual)
    pairs = set(pairwise(words))
    assert {("--cap-drop", "ALL"), ("--security-opt", "no-new-privileges")} < pairs
    assert ("--user", f"1234:{os.getgid()}") in pairs and "--privileged" not in words
    folders = (unborn.root, unborn.individual.config, unborn.individual.cache)
    volumes = {f"{path}:{path}:rw" for path in folders} | {f"{notes}:{notes}:ro"}
    assert {value for flag, value in pairs if flag == "--volume"} == volumes
    assert "\nUSER 65534" in (CHECKOUT / "Dockerfile").read_text()
    unborn.configure(cage="none")
    assert "docker" in complaint(unborn, "up", "--docker").lower()


def test_bash_completes_commands_and_options(unborn):
    script = unborn.inv("completion", "bash")

    def complete(*words):
        call = f"COMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}; _pharate"
        return run("bash", "-c", f'{script}\n{call}; echo "${{COMPREPLY[@]}}"').split()

    assert complete("./inv", "s") == [
        "setup",
        "status",
        "show",
        "score",
        "serve",
        "senses",
        "service",
    ]
    assert complete("./inv", "back", "--t") == ["--to"] and complete("./inv", "grant", "x") == []


def test_the_weights_are_chosen_among_a_repositorys_files():
    files = ["README.md", "m-Q8_0.gguf", "m-Q4_K_M.gguf", "mmproj-Q4_K_M.gguf", "F16-1-of-2.gguf"]
    assert [models.choose(files, quant) for quant in ("", "q8_0")] == [
        "m-Q4_K_M.gguf",
        "m-Q8_0.gguf",
    ]
    with pytest.raises(Refusal, match="no such GGUF"):
        models.choose(files, "F16")


def test_a_local_model_that_is_missing_or_broken_changes_nothing(unborn):
    before = unborn.individual.settings()
    assert "There is no file" in complaint(unborn, "setup", "--local", "missing.gguf")
    for content, cause in ((b"text", "not a GGUF file"), (b"GGUF junk", "llama.cpp cannot serve")):
        (file := unborn.folder / "model.gguf").write_bytes(content)
        assert cause in complaint(unborn, "setup", "--local", file)
    assert unborn.individual.settings() == before
