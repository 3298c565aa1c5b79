"""The real data sets. docs/performance.md says where they come from.

SIMDLEARN_DATA names the folder of .npz files, and FASHION_MNIST the folder of Fashion-MNIST's.
"""

import gzip
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize


def load(name: str) -> tuple[Any, np.ndarray]:
    """X and y of a data set, with its rows shuffled."""
    if "SIMDLEARN_DATA" not in os.environ:
        raise FileNotFoundError(f"set SIMDLEARN_DATA to the folder of {name}.npz")
    with np.load(Path(os.environ["SIMDLEARN_DATA"], f"{name}.npz")) as file:
        if "X" in file:
            X = file["X"].astype(np.float64)
        else:
            parts = (file["data"].astype("f8"), file["indices"].astype("i4"), file["indptr"])
            X = sparse.csr_array(parts, shape=tuple(file["shape"]))
        order = np.random.default_rng(0).permutation(X.shape[0])
        return X[order], file["y"][order]


def newsgroups_tfidf() -> tuple[Any, np.ndarray]:
    X, y = load("newsgroups20")
    return TfidfTransformer().fit_transform(X), y


def pbmc_log_counts() -> tuple[Any, np.ndarray]:
    X, y = load("pbmc3k")
    return (normalize(X, "l1") * 1e4).log1p(), y


@cache
def fashion() -> tuple[np.ndarray, np.ndarray]:
    """All 70,000 images, as uint8 rows of 784 pixels, and their classes."""
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))

    def read(kind: str, header_bytes: int) -> np.ndarray:
        files = (folder / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
        contents = (gzip.decompress(file.read_bytes()) for file in files)
        return np.concatenate([np.frombuffer(c, np.uint8, offset=header_bytes) for c in contents])

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)


def token_embeddings(model: str, n: int) -> np.ndarray:
    """A random n of a language model's float32 token vectors, from the Hugging Face hub."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    repository, tensor = {
        "GPT-2": ("openai-community/gpt2", "wte.weight"),
        "XLM-R": ("FacebookAI/xlm-roberta-base", "roberta.embeddings.word_embeddings.weight"),
    }[model]
    X = safe_open(hf_hub_download(repository, "model.safetensors"), "np").get_tensor(tensor)
    return X[np.random.default_rng(0).permutation(len(X))[:n]]
