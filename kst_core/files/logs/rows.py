"""The order in which a log's rows apply, and the ids of those that come without one."""

from hashlib import blake2b

import numpy as np
import polars as pl

from kst_core.files.logs.columns import Array, ranked, stable_order


def places(rows: pl.DataFrame) -> list[str]:
    """The columns that say when an answer was given."""
    return [name for name in ("occurred_at", "order") if name in rows]


def identity(rows: pl.DataFrame) -> pl.DataFrame:
    """The columns in which identical answers are equal."""
    return rows.select("learner_id", "item_id", "score", *places(rows))


def in_order(rows: pl.DataFrame) -> Array:
    """Row numbers by `order`, else by time, with ties in file order."""
    if not places(rows):
        return np.arange(len(rows), dtype=np.uint32)
    return stable_order(_filled(rows, places(rows)[-1]))


def by_learner(rows: pl.DataFrame) -> tuple[list[str], Array, Array]:
    """The learners' sorted ids, the row numbers by learner and then in order, and whose each is."""
    ids, learner = ranked(rows["learner_id"])
    order = stable_order(learner)
    whose = learner[order]
    if places(rows) and not _rises_within(_filled(rows, places(rows)[-1])[order], whose):
        order = in_order(rows)
        order = order[stable_order(learner[order])]
    return ids, order, whose


def times_in_force(rows: pl.DataFrame, order: Array, learner: Array) -> Array:
    """The times of the rows `by_learner`. Events apply in order of time, so a row whose time is
    empty, or goes back against `order`, gets that of its learner's row before."""
    time = rows["occurred_at"].to_numpy()[order]
    if not rows["occurred_at"].has_nulls() and _rises_within(time, learner):
        return time
    ordered = pl.DataFrame({"learner_id": learner, "time": time}, nan_to_null=True)
    ordered = ordered.with_columns(time=_filled(ordered, "time"))
    return ordered.select(pl.col("time").cum_max().over("learner_id"))["time"].to_numpy(
        writable=True
    )


def _filled(rows: pl.DataFrame, name: str) -> Array:
    """An empty cell gets the value of its learner's row before or, for the first rows, after."""
    if not rows[name].has_nulls():
        return rows[name].to_numpy()
    near = pl.col(name).forward_fill().backward_fill().over("learner_id")
    return rows.select(near.fill_null(pl.col(name).min())).to_series().to_numpy()


def _rises_within(key: Array, learner: Array) -> bool:
    return bool(((key[1:] >= key[:-1]) | (learner[1:] != learner[:-1])).all())


def derived_ids(rows: pl.DataFrame, repeats: Array, salt: str) -> list[str]:
    """A hash of each row's learner, item, time, order and result, and its number among equals.

    Published logs are known by these ids. If they ever changed, every answer that is published
    again would count twice.
    """
    learners, items, scores = (rows[name].to_list() for name in ("learner_id", "item_id", "score"))
    times, orders = _spelled(rows, "occurred_at"), _spelled(rows, "order")
    fields = zip(learners, items, times, orders, scores, repeats.tolist(), strict=True)
    return [
        blake2b(
            f"{salt}|{len(learner)}:{learner}{len(item)}:{item}|{time}|{order}|{score}|{n}".encode(),
            digest_size=12,
        ).hexdigest()
        for learner, item, time, order, score, n in fields
    ]


def content_hash(rows: pl.DataFrame) -> str:
    """The file's own hash: of its answers rather than its bytes, so saving it anew keeps it.

    Rows that hold only a hint take no part, unless there are no others. Logs have been published
    without those rows, and the ids of the rest must stay as they were.
    """
    if rows["score"].count():
        rows = rows.drop_nulls("score")
    scores, score = np.unique(rows["score"].to_numpy(), return_inverse=True)
    results = [None if value != value else value for value in scores.tolist()], score
    columns = ranked(rows["learner_id"]), ranked(rows["item_id"]), results
    digest, (_, order, _) = blake2b(digest_size=12), by_learner(rows)
    for values, _ in columns:
        digest.update("".join(f"{len(text)}:{text}" for text in map(str, values)).encode())
    for _, codes in columns:
        digest.update(codes[order].astype("<u4").data)
    if "order" in rows and rows["order"].count():
        digest.update(np.nan_to_num(rows["order"].to_numpy()[order] + 0.0).astype("<f8").data)
    return digest.hexdigest()


def _spelled(rows: pl.DataFrame, name: str) -> list[object]:
    if name not in rows:
        return [""] * len(rows)
    return ["" if n is None else int(n) if n % 1 == 0 else n for n in rows[name].to_list()]
