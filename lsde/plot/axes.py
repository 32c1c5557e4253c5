"""What all the matplotlib plots need: axes to draw on, and text that is not read as markup."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes


def given_or_new(ax: Axes | None) -> Axes:
    """Return the user's axes, or else those of a new figure."""
    if ax is not None:
        return ax
    _, new_axes = plt.subplots(layout="constrained")
    return new_axes


def escape_math(name: Any) -> str:
    """Return a name as plain text. matplotlib would typeset what stands between dollar signs."""
    parses_math = plt.rcParams["text.parse_math"] or plt.rcParams["text.usetex"]
    return str(name).replace("$", r"\$") if parses_math else str(name)


def legend_entry(name: Any) -> str:
    """Return a name as the label of a legend's entry.

    A legend leaves out a label that is empty or starts with an underscore, so those get a space.
    """
    text = escape_math(name)
    if text == "" or text.startswith("_"):
        return f" {text}"
    return text
