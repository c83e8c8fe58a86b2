"""What a user can say about a log or a table, where the file does not show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kst_core.errors import TutorError


@dataclass(frozen=True)
class Choices:
    """The keywords of `read_log`, and the options of every command that reads a log.

    Attributes:
        columns: the header of each field that is not found by itself. "" leaves a field out.
        day_first: how to read dates such as 01/02/2027.
        items: the headers of a matrix's items. `*` and `?` are wildcards.
        max_score: what scores are out of, where the file does not say.
        missing: further results that mean "not answered".
        skill_separator: what stands between the skills of one cell, beside `~~`.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    day_first: bool | None = None
    items: Sequence[str] = ()
    max_score: float | None = None
    missing: Sequence[str] = ()
    skill_separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.max_score is not None and not 0 < self.max_score < float("inf"):
            raise TutorError("--max-score must be a number above 0")
        for name in "items", "missing":  # one value is as good as a list of one
            given = getattr(self, name)
            listed = [given] if isinstance(given, str | int | float) else given
            object.__setattr__(self, name, tuple(map(str, listed)))
