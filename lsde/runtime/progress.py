"""Progress bars, silent unless asked for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(label: str, total: int | None, verbose: bool) -> Iterator[Callable[..., None]]:
    """Yield a function that advances a bar by one unit of work, out of ``total`` if that is known.

    The function's keyword arguments are shown beside the bar. Unless ``verbose``, it does nothing.
    """
    if not verbose:
        yield lambda **figures: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=label, total=total) as bar:

        def advance(**figures: float) -> None:
            bar.set_postfix(figures, refresh=False)
            bar.update()

        yield advance
