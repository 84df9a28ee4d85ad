"""This module finds and runs a sentence-transformers model, but no code that comes with one.

A model is an absolute path to a folder, or else a name on the Hugging Face Hub. Its revision is the
hash of the folder's files, or the Hub's commit.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from hubwarp.data.formats.paths import holds_a_model, model_files
from hubwarp.errors import HubwarpError, is_out_of_memory, within
from hubwarp.hashing import hash_files
from hubwarp.progress import log
from hubwarp.runtime.gpus import keep_a_gpu

_LEAST_VERSION = 6
"""Earlier versions of sentence-transformers run the code in a model's folder unasked."""
_DOWNLOADED = ("*.json", "*.txt", "*.model", "*.safetensors")
"""Neither code nor pickles are downloaded."""
_BATCH = 64


def is_folder(model: str) -> bool:
    return Path(model).is_absolute()


def revision_of(model: str) -> str:
    """Returns the model's revision. Of a name, the copy that was downloaded earlier counts."""
    if is_folder(model):
        return hash_files(Path(model), model_files(Path(model)))
    _check_installed()
    return _snapshot(model, None).name


def embed(model: str, revision: str, texts: Sequence[str], key: str) -> np.ndarray:
    """Returns embeddings of length 1, as [texts, width]. `key` names the model in the config."""
    with within(key):
        loaded = _loaded(model, revision, key)
        try:
            rows = loaded.encode(
                list(texts), batch_size=_BATCH, normalize_embeddings=True, show_progress_bar=False
            )
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise HubwarpError(
                f"{model} does not fit in the memory of {loaded.device}; free some, choose a "
                "smaller model, or hide the GPU with CUDA_VISIBLE_DEVICES=-1"
            ) from None
        if not np.isfinite(rows).all():
            raise HubwarpError(f"{model} gives embeddings that are not finite; choose another")
    return rows


@lru_cache(maxsize=1)
def _loaded(model: str, revision: str, key: str) -> Any:
    _check_installed()
    folder = Path(model) if is_folder(model) else _snapshot(model, revision)
    if is_folder(model) and not (holds_a_model(folder) and revision_of(model) == revision):
        raise HubwarpError(
            f"{model} no longer holds the model that the run was trained with",
            f"put that model back, or name its folder in `{key}`",
        )
    keep_a_gpu(shared=True)
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    log.info("%s: embedding with %s on the %s", key, model, "GPU" if device == "cuda" else "CPU")
    try:
        return SentenceTransformer(
            str(folder),
            device=device,
            local_files_only=True,
            trust_remote_code=False,
            # A model's config could otherwise name an attention kernel to fetch from the Hub.
            model_kwargs={"attn_implementation": "eager"},
        )
    except Exception as error:  # The libraries raise many kinds of error.
        raise HubwarpError(
            f"{model} cannot be loaded ({_first_line(error)}); name a sentence-transformers model "
            "that has its weights as safetensors, and needs no code of its own"
        ) from None


def _snapshot(name: str, revision: str | None) -> Path:
    """Returns the folder of a model from the Hub, which is asked only if the weights are absent."""
    # The revision comes from a run's record, and the Hub's client would take it for a path.
    if revision and not re.fullmatch("[0-9a-f]+", revision):
        raise HubwarpError(f"the run records {revision!r} as a commit of {name}; train it again")
    from huggingface_hub import snapshot_download

    find = partial(snapshot_download, name, revision=revision, allow_patterns=list(_DOWNLOADED))
    with suppress(OSError, ValueError):
        folder = Path(find(local_files_only=True))
        if any(folder.rglob("*.safetensors")):
            return folder
    try:
        return Path(find())
    except Exception as error:  # The Hub's client passes on the errors of its HTTP library.
        raise HubwarpError(
            f"'{name}' is no folder here, and the Hugging Face Hub did not give a model of that "
            f"name ({_first_line(error)}); correct the name, as in "
            "sentence-transformers/all-MiniLM-L6-v2, or without a network name a model's folder"
        ) from None


def _check_installed() -> None:
    with suppress(metadata.PackageNotFoundError):
        if int(metadata.version("sentence-transformers").partition(".")[0]) >= _LEAST_VERSION:
            return
    raise HubwarpError(
        "a text model needs hubwarp's extra `text`; run "
        f"pip install 'sentence-transformers>={_LEAST_VERSION}'"
    )


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
