"""What a command shows while it runs. Under torchrun, only the first process speaks."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torchaam.training.distributed import ProcessGroup


def is_first() -> bool:
    return ProcessGroup.current().rank == 0


def say(text: str) -> None:
    if is_first():
        print(text, flush=True)


def figure_text(value: Any, digits: str = ".3f") -> str:
    return "none" if value is None else f"{value:{digits}}" if isinstance(value, float) else str(value)


def say_figures(figures: dict[str, dict[str, Any]]) -> None:
    for name, figure in figures.items():
        say(f"  {name:<19}{figure_text(figure['value']):>9} {figure['unit']}")


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int | None], None]]:
    """Yield a function of what is going on, steps done and steps in all. Only a terminal shows the bar."""
    if not (is_first() and sys.stderr.isatty()):
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda what, done, total: bar.update(task, description=what, completed=done, total=total)
