"""Keep the user's words from being read as matplotlib's markup."""

from typing import Any

import matplotlib.pyplot as plt


def literal(name: Any) -> str:
    """Escape a name, since matplotlib typesets what stands between dollar signs."""
    parsed = plt.rcParams["text.parse_math"] or plt.rcParams["text.usetex"]
    return str(name).replace("$", r"\$") if parsed else str(name)


def legend_entry(name: Any) -> str:
    """Escape a label. A legend would leave out one that is empty or starts with an underscore."""
    text = literal(name)
    return f" {text}" if text[:1] in ("", "_") else text
