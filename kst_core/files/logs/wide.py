"""A test's results as a matrix: one row for each person and one column for each item."""

import numpy as np

from kst_core.errors import TutorError
from kst_core.files.delimited import plain
from kst_core.files.logs import cells
from kst_core.files.logs.columns import Coded
from kst_core.files.logs.scan import Scan, interpret
from kst_core.files.logs.source import Source
from kst_core.wording import some

_PERSON_HEADERS = frozenset(
    ["id", "name", "column0", "unnamed0"]
    + [f"{who}{end}" for who in ("learner", "student", "user", "person") for end in ("", "id")]
)


def scan_matrix(source: Source, ids: int | None) -> Scan | None:
    """None if the source is no such matrix. Without a column of `ids`, people are numbered."""
    headers = source.headers
    texts, _ = source.coded(set(range(len(headers))))
    shares = {n: _share_of_results(texts[n]) for n in range(len(headers))}
    if ids is None:
        ids = next((n for n, h in enumerate(headers) if plain(h) in _PERSON_HEADERS), None)
    if ids is None and (not headers[0] or shares[0] <= 0.5):
        ids = 0
    shares = {n: share for n, share in shares.items() if headers[n] and n != ids}
    if 2 * sum(share > 0.5 for share in shares.values()) <= max(len(shares), 2):
        return None
    if ids is not None and texts[ids].each(bool).sum() > 1.1 * len(texts[ids].values):
        return None  # one row for each answer, under headers that are not known
    items = [n for n, share in shares.items() if share > 0]
    if len({headers[n] for n in items}) < len(items):
        raise TutorError(f"{source.name}: a matrix of results needs a header that names each item")
    source.notes.append("Read as a matrix, with a row for each learner and a column for each item")
    if others := [repr(headers[n]) for n in shares if n not in items]:
        source.notes.append(f"Left out the columns that hold no results: {some(others)}")
    return _melt(source, texts, ids, items)


def _melt(source: Source, texts: dict[int, Coded[str]], ids: int | None, items: list[int]) -> Scan:
    results = (interpret(source, n, "correct", texts[n]) for n in items)
    scores = np.column_stack([column.each(lambda score: score, float) for column in results])
    answered = ~np.isnan(scores)
    if ids is None:
        people = Coded.of(np.cumsum(answered.any(axis=1))).map(str)  # empty rows are nobody
    else:
        people = interpret(source, ids, "learner_id", texts[ids])
    person, item = answered.nonzero()
    return Scan(
        {
            "learner_id": people[person],
            "item_id": Coded(item.astype(np.uint32), [source.headers[n] for n in items]),
            "correct": Coded.of(scores[answered]),
        }
    )


def _share_of_results(column: Coded[str]) -> float:
    """Of the cells that are not empty. An item that nobody answered is still an item."""
    results = others = 0
    for text, count in zip(column.values, column.counts().tolist(), strict=True):
        try:
            results += count * (cells.score(text) is not None)
        except ValueError:
            others += count
    return results / (results + others) if others else float(len(column.codes) > 0)
