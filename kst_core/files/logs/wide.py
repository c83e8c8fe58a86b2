"""A test's results as a matrix: one row for each person and one column for each item."""

import numpy as np

from kst_core.errors import TutorError
from kst_core.files.delimited import plain
from kst_core.files.logs import cells
from kst_core.files.logs.columns import Coded
from kst_core.files.logs.scan import Scan, interpret
from kst_core.files.logs.source import Source

_PERSON_HEADERS = frozenset(
    ["", "id", "name", "column0", "unnamed0"]
    + [f"{who}{end}" for who in ("learner", "student", "user", "person") for end in ("", "id")]
)


def scan_matrix(source: Source) -> Scan | None:
    """None if the source is no such matrix. People without an id are numbered from 1."""
    texts = ", ".join(f"coalesce({source.text(n)}, '') c{n}" for n in range(len(source.headers)))
    sample = source.arrays(f"SELECT {texts} FROM source LIMIT 100")
    graded = [all(map(_is_result, column)) for column in sample.values()]
    named = plain(source.headers[0]) in _PERSON_HEADERS or not graded[0]
    items = [n for n in range(named, len(graded)) if source.headers[n]]
    if len(items) < 2 or 2 * sum(graded[n] for n in items) <= len(items):
        return None
    names = [source.headers[n] for n in items]
    if len(set(names)) < len(names):
        raise TutorError(f"{source.name}: a matrix of results needs a header that names each item")

    arrays = source.arrays(f"SELECT {texts} FROM source")
    columns = {
        n: interpret(
            source, n, "correct" if n in items else "learner_id", Coded.of(arrays[f"c{n}"])
        )
        for n in [0] * named + items
    }
    scores = np.column_stack([columns[n].each(lambda score: score, float) for n in items])
    answered = ~np.isnan(scores)
    person, item = answered.nonzero()
    numbers = np.cumsum(answered.any(axis=1))  # empty rows are nobody
    people = columns[0] if named else Coded.of(numbers).map(str)
    coded = {
        "learner_id": people[person],
        "item_id": Coded(item.astype(np.uint32), names),
        "correct": Coded.of(scores[answered]),
    }
    return Scan(len(person), coded)


def _is_result(text: str) -> bool:
    try:
        cells.score(text)
    except ValueError:
        return False
    return True
