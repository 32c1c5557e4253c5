"""The exact solver beside CSDP and cvxpy + SCS."""

import cProfile
import os
import subprocess
import sys
import tempfile
import warnings

import csdp
import numpy as np
from common import digits, header, isolated, load, main, peak_megabytes, row, target, timed

from lsde import SDE, datasets
from lsde.metrics import procrustes_error

SCS_SECONDS = 20


def run_lsde(X):
    """The median of three whole fits, after compiled code is loaded."""
    SDE(solver="patch").fit(datasets.make_s_curve(100, random_state=0)[0])
    runs = [timed(SDE(n_neighbors=4).fit, X) for _ in range(3)]
    model = runs[0][1]
    figures = {"seconds": np.median([run[0] for run in runs]), "megabytes": peak_megabytes()}
    figures |= {"trace": model.certificate_.trace, "gap": model.certificate_.gap}
    return figures, model.edges_, model.solver_


def run_scs(n, edges, lengths):
    """The plain n x n formulation, stopped at a time limit."""
    import cvxpy as cp

    K, (i, j), unit = cp.Variable((n, n), PSD=True), edges.T, lengths.mean()
    rods = cp.diag(K)[i] + cp.diag(K)[j] - 2 * K[i, j] == lengths / unit
    problem = cp.Problem(cp.Maximize(cp.trace(K) / n), [rods, cp.sum(K) == 0])
    limits = {"eps_abs": 1e-4, "eps_rel": 1e-4, "max_iters": 10**6, "time_limit_secs": SCS_SECONDS}
    with warnings.catch_warnings(action="ignore"):
        seconds = timed(lambda: problem.solve(cp.SCS, **limits))[0]
    info = problem.solver_stats.extra_stats["info"]
    figures = {"seconds": seconds, "megabytes": peak_megabytes(), "trace": problem.value * n * unit}
    return figures | {"gap": info["gap"] / abs(info["pobj"]), "info": info}


def peers(folder):
    """Whole fit with k = 4 against the peers on the same edges"""
    another = datasets.make_swiss_roll(800, n_noise_features=20, random_state=1)[0]
    work = [
        ("swiss_roll800", load(folder, "swiss_roll800")["X"], 50),
        ("another draw", another, 50),
        ("teapots100", load(folder, "teapots100")["X"], 0),
        ("isomap_faces32", load(folder, "isomap_faces32")["X"], 8),
        ("700 twos and threes", digits(folder, (2, 3), 700)[0], 2),
        ("953 twos and threes", digits(folder, (2, 3), 953)[0], 1),
    ]
    header("Data", "Solver", "Seconds", "Peak MB", "Gap", "Trace / n")
    checks = []
    for name, X, factor in work:
        ours, edges, solver = isolated(run_lsde, X)
        lengths = ((X[edges[:, 0]].astype(float) - X[edges[:, 1]]) ** 2).sum(axis=1)
        theirs = csdp.solve(len(X), edges, lengths)
        scs = isolated(run_scs, len(X), edges, lengths)
        for label, run in ((f"lsde ({solver})", ours), ("CSDP", theirs), ("SCS", scs)):
            row(
                name,
                label,
                run["seconds"],
                run["megabytes"],
                f"{run['gap']:.0e}",
                f"{run['trace'] / len(X):.5g}",
            )
        checks.append(
            (name, theirs["seconds"] / ours["seconds"], ours["trace"] / theirs["trace"], factor)
        )
    for name, speedup, ratio, factor in checks:
        if factor:
            target(f"{name}, times faster than CSDP", speedup, low=factor)
        target(f"{name}, difference in trace", abs(ratio - 1), high=1e-3)


def large(folder):
    """Thousands of points, k = 4"""
    for name in ("cmu_mocap86", "mammoth10k"):
        run = isolated(run_lsde, load(folder, name)["X"])[0]
        print(f"{name}: {run['seconds']:.2f} s")
        target(f"{name}, gap", run["gap"], high=1e-3)
        target(f"{name}, peak MB", run["megabytes"], high=2000)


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
    from lsde.sdp.solvers.patch.cone import PatchCone
    from lsde.sdp.solvers.patch.tree import build_tree, factor_flops
    from lsde.sdp.solvers.schur import SchurComplement

    def peak(dtype):
        A = np.ones((3000, 3000), dtype)
        return 2 * 3000**3 / min(timed(np.matmul, A, A)[0] for _ in range(3))

    def seconds_per_call(method, X):
        model, profile = SDE(n_neighbors=4).fit(X), cProfile.Profile()
        profile.runcall(model.fit, X)
        [entry] = (entry for entry in profile.getstats() if entry.code is method.__code__)
        return entry.totaltime / entry.callcount, model.edges_

    double, single = peak(np.float64), peak(np.float32)
    print(f"matrix multiplication: {double / 1e9:.0f} GFlop/s, {single / 1e9:.0f} in single\n")
    header("Kernel", "Data", "GFlop/s", "Share")
    for name in ("swiss_roll800", "isomap_faces32"):
        X = load(folder, name)["X"]
        seconds, edges = seconds_per_call(PatchCone.factor, X)
        tree = build_tree(len(X), edges, np.inf)
        rate = factor_flops(tree.members, tree.separator).sum() / seconds
        row("patch: assemble and factor", name, rate / 1e9, f"{rate / double:.0%}")
    seconds, edges = seconds_per_call(SchurComplement.factor, digits(folder, (2, 3), 700)[0])
    rate = len(edges) ** 3 / 3 / seconds
    row("dense: assemble and factor", "700 digits", rate / 1e9, f"{rate / single:.0%} of single")
    X = datasets.make_swiss_roll(400, n_noise_features=20, random_state=0)[0]
    edges = SDE(n_neighbors=4).fit(X).edges_
    info = run_scs(400, edges, ((X[edges[:, 0]] - X[edges[:, 1]]) ** 2).sum(axis=1))["info"]
    rate = 13 / 3 * 400**3 * info["iter"] / (info["cone_time"] / 1000)
    row(
        "SCS: project onto the cone, at 13 n^3 / 3",
        "400-point roll",
        rate / 1e9,
        f"{rate / double:.0%}",
    )


if __name__ == "__main__":
    main(__doc__, peers, large, sheets, startup, rates)
