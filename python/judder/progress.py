"""The progress callback of long-running jobs."""

from collections.abc import Callable

# Called with the task's name, the completed step count and the total step count.
type Progress = Callable[[str, int, int], object]


def ignore_progress(task: str, done: int, total: int) -> None:
    """Discard a progress update. This is the default `Progress`."""
