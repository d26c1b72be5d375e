"""The stages of a build, one task each. The work itself is in the library."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task(Generic[P, T]):
    """A stage's function. In a recorded run, the runner makes it a Prefect task of this name.

    Importing Prefect takes a second, which a build without a server need not pay.
    """

    name: str
    run: Callable[P, T]
    waits: bool = False
    """Whether it mostly waits for a network, so that more can run at once than there are cores."""
    only: Literal["one machine", "cluster"] | None = None
    """For a task that prepares for later ones: where they need it. Elsewhere it is skipped."""


def task(name: str) -> Callable[[Callable[P, T]], Task[P, T]]:
    return lambda run: Task(name, run)
