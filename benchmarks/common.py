"""Timing, memory and reporting for the benchmarks. Memory is read from Linux's /proc."""

import argparse
import gzip
import re
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize, scale

REAL_SETS = [
    "uw_wifi",
    "isomap_faces32",
    "oil_flow",
    "coil20",
    "load_digits",
    "frey_faces",
    "cmu_mocap86",
    "usps",
    "mammoth10k",
]

warnings.filterwarnings("ignore", "The neighbour graph has|The number of connected|Changing the sp")
warnings.filterwarnings("ignore", "compatibility_layout")
warnings.filterwarnings("ignore", module="umap|isomap|__main__", category=FutureWarning)


def main(description, *parts):
    """Run the parts named on the command line, or all. Each takes the folder of data sets."""
    names = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of .npz data sets")
    parser.add_argument("--only", nargs="+", choices=names, default=list(names))
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"\n## {names[name].__doc__}\n", flush=True)
        names[name](arguments.data)


def load(folder, name):
    if name == "load_digits":
        return dict(zip("Xy", load_digits(return_X_y=True)))
    if name == "flights":
        table = pd.read_parquet(folder / "flights.parquet").select_dtypes("number")
        return {"X": scale(table.drop(columns="pressure").dropna())}
    if name == "sentences":  # of unit length, so that every method sees their cosine metric
        data = np.load(folder / "sentences.npz")
        return {"X": normalize(data["X"].astype(np.float32)), "y": data["y"]}
    if name == "fashion":
        return dict(zip("Xy", fashion()))
    return np.load(folder / f"{name}.npz")


def real_sets(folder, most=np.inf):
    """Each set of at most so many rows: its name, its rows and the components it is shown in."""
    for name in REAL_SETS:
        if len(X := load(folder, name)["X"].astype(float)) <= most:
            yield name, X, 3 if name == "isomap_faces32" else 2


def digits(folder, pair, count):
    usps = load(folder, "usps")
    rows = np.flatnonzero(np.isin(usps["y"], pair))[:count]
    return usps["X"][rows], usps["y"][rows]


def umap(**parameters):
    """umap-learn's new pipeline, its announced next default. It searches with rinnd."""
    import rinnd  # noqa: F401  # without it, UMAP would fall back on a slower search
    from umap import UMAP

    return UMAP(compatibility_layout=False, **parameters)


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def peak_megabytes(pid="self"):
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1000 if found else 0


def forget_peak():
    """Let the peak start again from the memory now in use, and return that."""
    Path("/proc/self/clear_refs").write_text("5")
    return peak_megabytes()


def isolated(function, *arguments):
    """Call in a fresh process, whose peak memory is then its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def header(*titles):
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    def text(cell):
        if isinstance(cell, float):
            return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
        return str(cell)

    print("|", " | ".join(map(text, cells)), "|", flush=True)


def target(label, value, low=-np.inf, high=np.inf):
    limit = f"at most {high:g}" if low == -np.inf else f"at least {low:g}"
    print(
        f"{'met' if low <= value <= high else 'MISSED'}: {label}: {value:.3g}, {limit}", flush=True
    )


def glosses(count, folder=Path("/usr/share/wordnet")):
    """So many definitions as TF-IDF rows, and their 45 classes, from Debian's wordnet-base."""
    files = (folder / f"data.{part}" for part in ("noun", "verb", "adj", "adv"))
    lines = [line for file in files for line in file.read_text().splitlines() if line[0] != " "]
    chosen = [lines[at] for at in np.random.default_rng(0).permutation(len(lines))[:count]]
    X = TfidfVectorizer(stop_words="english").fit_transform(line.split("|")[1] for line in chosen)
    kept = X.getnnz(axis=1) > 0
    return X[kept].astype(np.float32), np.array([int(line.split()[1]) for line in chosen])[kept]


def fashion(folder=Path("/usr/share/datasets/fashion-mnist")):
    """All 70,000 images and their labels, from Debian's dataset-fashion-mnist."""

    def read(name, header):
        parts = (
            gzip.decompress((folder / f"{part}-{name}.gz").read_bytes())
            for part in ("train", "t10k")
        )
        return np.concatenate([np.frombuffer(part, np.uint8, offset=header) for part in parts])

    return read("images-idx3-ubyte", 16).reshape(-1, 784), read("labels-idx1-ubyte", 8)
