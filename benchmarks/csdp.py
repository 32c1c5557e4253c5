"""Run the rigid unfolding problem through the CSDP command (Debian: coinor-csdp)."""

import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from common import peak_megabytes

# CSDP reads its parameters by position, so the order matters.
PARAMETERS = "axtol={tol}\natytol={tol}\nobjtol={tol}\n"


def write_sdpa(path, n, edges, lengths):
    """Maximise <I - 2 11'/n, K> / n: the negative mean term centres K without a constraint."""
    rows, columns = np.triu_indices(n)
    objective = ((rows == columns) - 2 / n) / n
    with path.open("w") as file:
        print(len(edges), 1, n, " ".join(map(repr, lengths.tolist())), sep="\n", file=file)
        np.savetxt(file, np.c_[rows + 1, columns + 1, objective], fmt="0 1 %d %d %.17g")
        for e, (i, j) in enumerate(np.sort(edges, axis=1) + 1, start=1):
            print(f"{e} 1 {i} {i} 1\n{e} 1 {j} {j} 1\n{e} 1 {i} {j} -1", file=file)


def solve(n, edges, lengths, tol=1e-4):
    """Return CSDP's seconds, peak megabytes, trace and gap. Writing its input is not timed."""
    unit = lengths.mean()
    with tempfile.TemporaryDirectory() as folder:
        write_sdpa(Path(folder, "problem.dat-s"), n, edges, lengths / unit)
        Path(folder, "param.csdp").write_text(PARAMETERS.format(tol=tol))
        start = time.perf_counter()
        command = ["csdp", "problem.dat-s"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
            output, megabytes = "", 0
            for line in process.stdout:  # CSDP prints after each iteration
                output, megabytes = output + line, max(megabytes, peak_megabytes(process.pid))
        seconds = time.perf_counter() - start
    primal, dual = (
        float(re.search(rf"{side} objective value: (\S+)", output)[1])
        for side in ("Primal", "Dual")
    )
    return {
        "seconds": seconds,
        "megabytes": megabytes,
        "trace": primal * n * unit,
        "gap": (dual - primal) / primal,
    }
