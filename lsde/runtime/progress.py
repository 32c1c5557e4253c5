"""Progress bars, silent unless asked for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(label: str, total: int | None, verbose: bool) -> Iterator[Callable[..., None]]:
    """Yield a function to call after each unit of work, with any figures to show."""
    if not verbose:
        yield lambda **figures: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=label, total=total) as bar:

        def advance(**figures: float) -> None:
            bar.set_postfix(figures, refresh=False)
            bar.update()

        yield advance
