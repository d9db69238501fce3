"""Hold back the package's warnings in one thread, so that they can be reworded, dropped or passed on.

`warnings.catch_warnings` cannot do that: it swaps the state of the whole process, and two threads that do so at
once leave every later warning muted.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Warned = tuple[str, type[Warning]]

_holders: ContextVar[tuple[tuple[type[Warning], list[Warned]], ...]] = ContextVar("holders", default=())


@contextmanager
def holding_warnings(category: type[Warning] = Warning) -> Iterator[list[Warned]]:
    """Inside the block, warnings of `category` go to the list that is yielded, once each, and are not shown."""
    held: list[Warned] = []
    token = _holders.set(((category, held), *_holders.get()))
    try:
        yield held
    finally:
        _holders.reset(token)


def hold(message: str, category: type[Warning]) -> bool:
    """Give a warning to the innermost block that holds its category. False if there is none."""
    for wanted, held in _holders.get():
        if issubclass(category, wanted):
            if (message, category) not in held:
                held.append((message, category))
            return True
    return False
