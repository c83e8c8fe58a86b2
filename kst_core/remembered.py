"""Working something out once for a course, however many versions of its parameters there are."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast
from weakref import WeakKeyDictionary


def remembered[F: Callable[..., Any]](function: F) -> F:
    """Keep the results for as long as the first argument lives. Callers must not change them."""
    results: WeakKeyDictionary[Any, dict[tuple[Any, ...], Any]] = WeakKeyDictionary()

    @wraps(function)
    def recall(owner: Any, *rest: Any) -> Any:
        own = results.setdefault(owner, {})
        if rest not in own:
            own[rest] = function(owner, *rest)
        return own[rest]

    return cast(F, recall)
