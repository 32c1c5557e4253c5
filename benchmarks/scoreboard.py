"""The gauntlet's results: their file, their summary, and their comparison with earlier ones.

Results are a dictionary from a case, which is a shape's name, a mode and a seed, to a Result.
"""

import json
from typing import NamedTuple

import numpy as np
from common import header, row

MOVED = 0.01  # a figure that changes by less has not moved
MOST_MOVES = 20  # that a comparison lists
SHOWN = "fault", "recall", "clusters", "density"


class Result(NamedTuple):
    failure: str | None
    figures: dict  # empty if the run raised
    seconds: float  # of the processor
    isomap: float | None = None  # its error on the same rows, where it has one
    checksum: str = ""  # of the rows, so that runs on other rows are never compared

    @property
    def error(self):
        """The Procrustes error of a run that has Isomap's beside it. One that raised has 1."""
        return self.figures.get("fault", 1.0)

    @property
    def behind(self):
        """Whether Isomap solves the shape, and this run is clearly worse."""
        solved = self.isomap is not None and self.isomap < 0.1
        return solved and self.error > max(2 * self.isomap, 0.05)


def describe(case):
    return "{}, {}, seed {}".format(*case)


def as_line(case, result):
    """One line of JSON. Files of such lines can be joined end to end."""
    rounded = result._replace(
        figures={name: float(f"{value:.4g}") for name, value in result.figures.items()},
        seconds=round(result.seconds, 2),
        isomap=result.isomap and float(f"{result.isomap:.4g}"),
    )
    return json.dumps([*case, *rounded]) + "\n"


def load(path):
    lines = map(json.loads, path.read_text().splitlines())
    return {tuple(line[:3]): Result(*line[3:]) for line in lines}


def sections(cases, groups):
    """Yield a group, a mode and their cases, for each pair that has any, with totals."""
    modes = list(dict.fromkeys(mode for _, mode, _ in cases))
    for group, names in groups.items():
        members = [case for case in cases if case[0] in names]
        by_mode = {mode: [case for case in members if case[1] == mode] for mode in modes}
        by_mode = {mode: found for mode, found in by_mode.items() if found}
        for mode, found in by_mode.items():
            yield group, mode, found
        if len(by_mode) > 1:
            yield group, "**all**", members


def summary(runs):
    """The cells of a table's row. Errors are over the runs that have Isomap's beside them."""
    paired = [run for run in runs if run.isomap is not None]
    cells = {"Fail": str(sum(bool(run.failure) for run in runs))}
    cells["Behind Isomap"] = str(sum(run.behind for run in paired)) if paired else ""
    errors = {"error": [run.error for run in paired], "of Isomap": [run.isomap for run in paired]}
    for title, average in ("Mean", np.mean), ("Median", np.median):
        for whose, values in errors.items():
            cells[f"{title} {whose}"] = f"{average(values):.4f}" if paired else ""
    cells["Seconds"] = f"{sum(run.seconds for run in runs):.0f}"
    return cells


def print_summaries(groups, *versions):
    """One table for results on the same cases. A cell in which they differ shows each in turn."""
    header("Shapes", "Mode", "Runs", *summary([]))
    for group, mode, cases in sections(versions[0], groups):
        summaries = [summary([results[case] for case in cases]).values() for results in versions]
        cells = (" → ".join(dict.fromkeys(values)) for values in zip(*summaries))
        row(group, mode, len(cases), *cells)


def print_shapes(results):
    names, modes = (list(dict.fromkeys(case[part] for case in results)) for part in (0, 1))
    print(f"The share that fail; the median {', '.join(SHOWN)}, where measured; the mean time\n")
    header("Shape", *modes)
    for name in names:
        runs = ([r for case, r in results.items() if case[:2] == (name, mode)] for mode in modes)
        row(name, *map(_shape_cell, runs))


def _shape_cell(runs):
    if not runs:
        return ""
    values = ([run.figures[name] for run in runs if name in run.figures] for name in SHOWN)
    medians = " ".join(f"{np.median(found):.3f}" for found in values if found)
    share, seconds = np.mean([(bool(run.failure), run.seconds) for run in runs], axis=0)
    return f"{share:.0%}; {medians}; {seconds:.1f} s"


def report(results, groups):
    print_shapes(results)
    print()
    print_summaries(groups, results)
    failed = {case: result.failure for case, result in results.items() if result.failure}
    print(f"\n{len(failed)} of {len(results)} runs fail")
    for case, failure in failed.items():
        print(f"- {describe(case)}: {failure}")


def compare(earlier, results, groups):
    """Print what has changed, over the runs that both made on the same rows."""
    now = {
        case: result
        for case, result in results.items()
        if case in earlier and earlier[case].checksum == result.checksum
    }
    print(f"\n{len(now)} of these {len(results)} runs were saved with the same rows: then → now\n")
    print_summaries(groups, {case: earlier[case] for case in now}, now)
    broken, mended, moves = [], [], []
    for case, after in now.items():
        before = earlier[case]
        if after.failure and not before.failure:
            broken.append(f"{describe(case)}: {after.failure}")
        if before.failure and not after.failure:
            mended.append(f"{describe(case)}: was {before.failure}")
        for name in before.figures.keys() & after.figures.keys():
            old, new = before.figures[name], after.figures[name]
            if abs(new - old) >= MOVED:
                moves.append((abs(new - old), f"{describe(case)}: {name} {old:.3f} to {new:.3f}"))
    greatest = [line for _, line in sorted(moves, reverse=True)[:MOST_MOVES]]
    print(f"\nNew failures: {len(broken)}", *broken, sep="\n- ")
    print(f"\nMended: {len(mended)}", *mended, sep="\n- ")
    print(f"\nFigures that moved: {len(moves)}, the greatest first", *greatest, sep="\n- ")
