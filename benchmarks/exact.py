"""The exact solver beside CSDP and Isomap."""

import cProfile
import os
import subprocess
import sys
import tempfile
from functools import partial

import csdp
import numpy as np
from common import digits, header, isolated, load, main, peak_megabytes, row, target, timed
from measures import Judge
from scipy.stats import gmean
from sklearn.datasets import load_digits
from sklearn.manifold import Isomap

from lsde import SDE, datasets
from lsde.metrics import procrustes_error

RECALL_OF_0_2 = {"load_digits": 0.175, "frey_faces": 0.230, "coil20": 0.477, "oil_flow": 0.519}


def run_lsde(X, tol=1e-4, repeats=5, k=4):
    """The median of some whole fits, after compiled code is loaded."""
    for solver in ("patch", "lowrank"):
        SDE(solver=solver, tol=0.1).fit(datasets.make_s_curve(100, random_state=0)[0])
    runs = [timed(SDE(n_neighbors=k, tol=tol, polish=False).fit, X) for _ in range(repeats)]
    model = runs[0][1]
    figures = {"seconds": np.median([run[0] for run in runs]), "megabytes": peak_megabytes()}
    figures |= {"trace": model.certificate_.trace, "gap": model.certificate_.gap}
    return figures, model.edges_, model.solver_


def peers(folder):
    """Whole fit against CSDP on the same edges"""
    sets = {name: load(folder, name)["X"] for name in ("swiss_roll800", "isomap_faces32")}
    sets["953 twos and threes"] = digits(folder, (2, 3), 953)[0]
    work = [
        (f"{name}, k = 4", X, 4, factor) for (name, X), factor in zip(sets.items(), (150, 20, 60))
    ]
    work += [("teapots100, k = 4", load(folder, "teapots100")["X"], 4, 0)]
    work += [(f"{name}, default", X, "auto", 0) for name, X in sets.items()]
    header(
        "Data", "Solver", "Seconds", "CSDP's", "Times faster", "Gap", "CSDP's", "Peak MB", "CSDP's"
    )
    checks, tol = [], 1e-4
    for name, X, k, factor in work:
        ours, edges, solver = isolated(run_lsde, X, tol, 5, k)
        lengths = ((X[edges[:, 0]].astype(float) - X[edges[:, 1]]) ** 2).sum(axis=1)
        theirs = csdp.solve(len(X), edges, lengths, tol)
        speedup = theirs["seconds"] / ours["seconds"]
        gaps = (f"{r['gap']:.0e}" for r in (ours, theirs))
        row(
            name,
            solver,
            ours["seconds"],
            theirs["seconds"],
            speedup,
            *gaps,
            ours["megabytes"],
            theirs["megabytes"],
        )
        checks.append((name, speedup, abs(ours["trace"] / theirs["trace"] - 1) / tol, factor))
    for name, speedup, difference, factor in checks:
        if factor:
            target(f"{name}, times faster than CSDP", speedup, low=factor)
            target(f"{name}, difference in trace over tol", difference, high=10)


def large(folder):
    """Thousands of points, k = 4"""
    work = {name: load(folder, name)["X"] for name in ("cmu_mocap86", "mammoth10k", "frey_faces")}
    header("Data", "Solver", "Seconds", "Peak MB", "Gap")
    for name, X in (work | {"load_digits": load_digits().data}).items():
        run, _, solver = isolated(run_lsde, X, 1e-4, 1)
        row(name, solver, run["seconds"], run["megabytes"], f"{run['gap']:.0e}")


def usps(folder):
    """All 9,298 digits, k = 4"""
    header("tol", "Seconds", "Peak MB", "Gap")
    runs = {tol: isolated(run_lsde, load(folder, "usps")["X"], tol, 1)[0] for tol in (1e-2, 1e-3)}
    for tol, run in runs.items():
        row(f"{tol:.0e}", run["seconds"], run["megabytes"], f"{run['gap']:.0e}")
    target("gap", runs[1e-2]["gap"], high=1e-2)
    target("seconds", runs[1e-2]["seconds"], high=300)
    target("peak MB", runs[1e-2]["megabytes"], high=3000)


def beside_isomap(X):
    seconds, model = timed(SDE().fit, X)
    assert model.certificate_.status == "optimal"
    return model, seconds, timed(Isomap(n_neighbors=10).fit, X)[0]


def sheets(folder):
    """SDE() beside Isomap: a plain roll, and a serpentine with a hole and 20 noise columns"""
    header("Sheet", "Rows", "Seconds", "Isomap's", "Error")
    beside_isomap(datasets.make_swiss_roll(1200, random_state=0)[0])
    kinds = {
        "Roll": datasets.make_swiss_roll,
        "Serpentine": partial(datasets.make_serpentine, hole=True, n_noise_features=20),
    }
    checks = []
    for n, most in (1500, 2), (3000, 1), (10_000, 0.5):
        for name, make in kinds.items():
            X, truth = make(n, random_state=n)
            model, seconds, isomap = beside_isomap(X)
            row(name, n, seconds, isomap, error := procrustes_error(truth, model.embedding_))
            checks.append((f"{name} of {n:,}", seconds / isomap, most, error))
    for name, ratio, most, error in checks:
        target(f"{name}, time over Isomap's", ratio, high=most)
        target(f"{name}, error", error, high=0.02)


def largest(folder):
    """SDE() on a roll of 50,000 rows"""
    X, truth = datasets.make_swiss_roll(50_000, hole=True, n_noise_features=20, random_state=0)
    seconds, model = timed(SDE().fit, X)
    print(f"{seconds:.0f} s, {peak_megabytes():,.0f} MB, {model.certificate_.status}")
    target("gap", model.certificate_.gap, high=1e-4)
    target("error", procrustes_error(truth, model.embedding_), high=0.02)


def real(folder):
    """SDE() beside Isomap on real data"""
    header("Data", "Seconds", "Isomap's", "Recall", "That of lsde 0.2")
    SDE(solver="lowrank", tol=0.1).fit(load(folder, "oil_flow")["X"][:200])
    times, recalls = [], []
    for name in [*RECALL_OF_0_2, "silhouettes", "geometry/sea", "geometry/wifi"]:
        before = RECALL_OF_0_2.get(name, np.nan)
        model, seconds, isomap = beside_isomap(X := load(folder, name)["X"].astype(float))
        row(name, seconds, isomap, recall := Judge(X)(model.embedding_).recall, before)
        times.append(seconds / isomap)
        recalls.append(recall / before)
    target("time over Isomap's, in geometric mean", gmean(times), high=4)
    target("at most", max(times), high=10)
    target("recall over that of 0.2, at least", np.nanmin(recalls), low=0.95)


def startup(folder):
    """Import and fit the 800-point roll in a new process"""
    data = f"import numpy; X = numpy.load({str(folder / 'swiss_roll800.npz')!r})['X'];"
    ours = data + "import lsde; lsde.SDE(n_neighbors=4, polish=False).fit(X)"
    theirs = data + "from sklearn.manifold import Isomap; Isomap(n_neighbors=4).fit(X)"
    with tempfile.TemporaryDirectory() as cache:

        def seconds(code):
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            command = [sys.executable, "-W", "ignore", "-c", code]
            return timed(lambda: subprocess.run(command, env=environment, check=True))[0]

        cold = seconds(ours)
        warm, isomap = np.median([(seconds(ours), seconds(theirs)) for _ in range(5)], axis=0)
    print(f"first run {cold:.1f} s, later runs {warm:.2f} s, Isomap {isomap:.2f} s")
    target("first run, times Isomap", cold / isomap, high=15)
    target("later runs, times Isomap", warm / isomap, high=2)


def rates(folder):
    """Each solver's main kernel against this machine's matrix multiplication"""
    from lsde.sdp.solvers.lowrank.lagrangian import Lagrangian
    from lsde.sdp.solvers.lowrank.solver import STEPS
    from lsde.sdp.solvers.patch.cone import PatchCone
    from lsde.sdp.solvers.patch.tree import build_tree, factor_flops
    from lsde.sdp.solvers.schur import SchurComplement

    def peak(dtype):
        A = np.ones((3000, 3000), dtype)
        return 2 * 3000**3 / min(timed(np.matmul, A, A)[0] for _ in range(3))

    def seconds_per_call(method, X, solver):
        model, profile = SDE(n_neighbors=4, solver=solver, polish=False).fit(X), cProfile.Profile()
        profile.runcall(model.fit, X)
        [entry] = (entry for entry in profile.getstats() if entry.code is method.__code__)
        return entry.totaltime / entry.callcount, model

    double, single = peak(np.float64), peak(np.float32)
    print(f"matrix multiplication: {double / 1e9:.0f} GFlop/s, {single / 1e9:.0f} in single\n")
    header("Kernel", "Data", "GFlop/s", "Share")
    for name in ("swiss_roll800", "isomap_faces32"):
        X = load(folder, name)["X"]
        seconds, model = seconds_per_call(PatchCone.factor, X, "patch")
        tree = build_tree(len(X), model.edges_, np.inf)
        rate = factor_flops(tree.members, tree.separator).sum() / seconds
        row("patch: assemble and factor", name, rate / 1e9, f"{rate / double:.0%}")
    seconds, model = seconds_per_call(
        SchurComplement.factor, digits(folder, (2, 3), 700)[0], "dense"
    )
    rate = len(model.edges_) ** 3 / 3 / seconds
    row("dense: assemble and factor", "700 digits", rate / 1e9, f"{rate / single:.0%} of single")
    seconds, model = seconds_per_call(Lagrangian.iterate, digits(folder, (2, 3), 953)[0], "lowrank")
    # Each edge and column costs 6 flops in the gradient and 6 in the line search, from 6 loads.
    entries = (
        STEPS * len(model.edges_) * np.linalg.matrix_rank(model.kernel(), rtol=1e-12) / seconds
    )
    share = f"{12 * entries / single:.0%} of single; {24 * entries / 1e9:.0f} GB/s from cache"
    row("low rank: descent", "953 digits", 12 * entries / 1e9, share)


if __name__ == "__main__":
    main(__doc__, peers, sheets, largest, real, large, usps, startup, rates)
