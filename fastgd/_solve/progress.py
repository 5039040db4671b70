"""The progress bar."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from .options import Options

Report = Callable[[int], object]


def progress_bar(options: Options) -> AbstractContextManager[Report | None]:
    """Give a function to call with the updates made so far, or None if there is no bar."""
    return _bar(options) if options.progress else nullcontext()


@contextmanager
def _bar(options: Options) -> Iterator[Report]:
    from tqdm.auto import tqdm

    with tqdm(
        total=options.length,
        initial=options.start,
        desc=options.method,
        unit=" updates",
        unit_scale=True,
    ) as bar:
        yield lambda made: bar.update(made - bar.n)
