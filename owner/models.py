"""Models from the model hub. They are downloaded here, outside the cage, into the cache."""

import re
import shutil
from importlib import import_module
from pathlib import Path
from typing import Any

from kernel import Individual, Refusal, require
from owner import environment
from owner.screen import one_line

EMBEDDINGS = "Xenova/all-MiniLM-L6-v2"  # 90 MB, English, and quick on one core


def hub(function: str, repository: str, *more: str) -> Any:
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
            source = hub("hf_hub_download", name, file)
            folder.mkdir(parents=True, exist_ok=True)
            Path(shutil.copyfile(source, folder / "partial")).rename(target)
    return name
