"""Models from the model hub. They are downloaded here, outside the cage, into the cache."""

import re
import shutil
from importlib import import_module
from pathlib import Path
from typing import Any

from kernel import Refusal, require
from owner import environment
from owner.individual import Individual
from owner.screen import one_line

EMBEDDINGS = "Xenova/all-MiniLM-L6-v2"  # 90 MB, English, and quick on one core
# 2.5 GB. Trained for tool use, Apache-licensed, and it does not think aloud, which a laptop feels.
LOCAL = "unsloth/Qwen3-4B-Instruct-2507-GGUF"
QUANTS = ("q4_k_m", "q8_0", "")  # the first of these that a repository has


def from_model_hub(function: str, repository: str, *more: str) -> Any:
    require(re.fullmatch(r"[\w.-]+/[\w.-]+", repository), f"{repository!r} is not OWNER/NAME.")
    try:
        return getattr(import_module("huggingface_hub"), function)(repository, *more)
    except Exception as error:  # the hub's client raises its own errors, and its transport's
        raise Refusal(f"The model hub does not give {repository}: {one_line(error, 160)}") from None


def embeddings(individual: Individual, name: str) -> str:
    """The setting for this choice, once its files are where the cage can read them."""
    if name.lower() == "off":
        return ""
    name = EMBEDDINGS if name.lower() == "on" else name
    environment.need("embeddings")
    folder = individual.model_folder(name)
    for file in ("tokenizer.json", "onnx/model.onnx"):
        if not (target := folder / Path(file).name).exists():
            source = from_model_hub("hf_hub_download", name, file)
            folder.mkdir(parents=True, exist_ok=True)
            Path(shutil.copyfile(source, folder / "partial")).rename(target)
    return name


def choose(files: list[str], quant: str) -> str:
    """The weights among a repository's files. Those split over several files are passed over."""
    whole = [f for f in files if re.fullmatch(r"(?i)(?!.*(mmproj|-of-\d+\.)).*\.gguf", f)]
    for wanted in [quant.lower()] if quant else QUANTS:
        if found := [file for file in whole if wanted in file.lower()]:
            return min(found, key=len)
    raise Refusal(f"That repository has no such GGUF file. It has: {', '.join(whole) or 'none'}.")


def weights(name: str) -> Path:
    """The GGUF file named, or one from OWNER/NAME[:QUANT], which the hub's client fetches."""
    path = Path(name).expanduser().absolute()
    named = bool(name) and (path.exists() or (name.lower().endswith(".gguf") and ":" not in name))
    require(not named or path.is_file(), f"There is no file {path}.")
    environment.need("local")
    if not named:
        repository, _, quant = (name or LOCAL).partition(":")
        file = choose(from_model_hub("list_repo_files", repository), quant)
        path = Path(from_model_hub("hf_hub_download", repository, file))
    with path.open("rb") as file:
        require(file.read(4) == b"GGUF", f"{path} is not a GGUF file.")
    return path
