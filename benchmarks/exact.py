"""The exact solver beside CSDP."""

import cProfile
import os
import subprocess
import sys
import tempfile

import csdp
import numpy as np
from common import digits, header, isolated, load, main, peak_megabytes, row, target, timed
from sklearn.datasets import load_digits

from lsde import SDE, datasets
from lsde.metrics import procrustes_error


def run_lsde(X, tol=1e-4, repeats=5):
    """The median of some whole fits, after compiled code is loaded."""
    for solver in ("patch", "lowrank"):
        SDE(solver=solver, tol=0.1).fit(datasets.make_s_curve(100, random_state=0)[0])
    runs = [timed(SDE(n_neighbors=4, tol=tol).fit, X) for _ in range(repeats)]
    model = runs[0][1]
    figures = {"seconds": np.median([run[0] for run in runs]), "megabytes": peak_megabytes()}
    figures |= {"trace": model.certificate_.trace, "gap": model.certificate_.gap}
    return figures, model.edges_, model.solver_


def peers(folder):
    """Whole fit with k = 4 against CSDP on the same edges"""
    work = [
        ("swiss_roll800", load(folder, "swiss_roll800")["X"], 1e-4, 100),
        ("teapots100", load(folder, "teapots100")["X"], 1e-4, 0),
        ("isomap_faces32", load(folder, "isomap_faces32")["X"], 1e-4, 15),
        ("953 twos and threes", digits(folder, (2, 3), 953)[0], 1e-4, 10),
        ("The same, tol = 1e-3", digits(folder, (2, 3), 953)[0], 1e-3, 20),
        ("953 fours and nines", digits(folder, (4, 9), 953)[0], 1e-4, 10),
        ("953 zeros and sevens", digits(folder, (0, 7), 953)[0], 1e-4, 10),
    ]
    header(
        "Data", "Solver", "Seconds", "CSDP's", "Times faster", "Gap", "CSDP's", "Peak MB", "CSDP's"
    )
    checks = []
    for name, X, tol, factor in work:
        ours, edges, solver = isolated(run_lsde, X, tol)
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


def sheets(folder):
    """SDE() on 1,500 points, with 500 new rows"""
    header("Sheet", "Hole", "Noise columns", "Seconds", "Error", "On new rows")
    errors = []
    for seed, make in enumerate(
        (datasets.make_swiss_roll, datasets.make_s_curve, datasets.make_serpentine)
    ):
        for hole, columns in ((False, 0), (False, 20), (True, 0), (True, 20)):
            X, truth = make(
                2000, hole=hole, n_noise_features=columns, random_state=100 + 50 * seed + columns
            )
            seconds, model = timed(SDE().fit, X[:1500])
            errors += [
                procrustes_error(truth[:1500], model.embedding_),
                procrustes_error(truth[1500:], model.transform(X[1500:])),
            ]
            row(make.__name__, hole, columns, seconds, *errors[-2:])
    target("worst error", max(errors), high=0.04)


def startup(folder):
    """Import and fit the 800-point roll in a new process"""
    data = f"import numpy; X = numpy.load({str(folder / 'swiss_roll800.npz')!r})['X'];"
    ours = data + "import lsde; lsde.SDE(n_neighbors=4).fit(X)"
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
        model, profile = SDE(n_neighbors=4, solver=solver).fit(X), cProfile.Profile()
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
    main(__doc__, peers, large, usps, sheets, startup, rates)
