"""Learners as a table: each skill's status and mastery, or each event of their history."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from kst_core.engine.history import history
from kst_core.engine.model import Model
from kst_core.engine.outputs import STATUSES
from kst_core.engine.reads import standing
from kst_core.errors import TutorError
from kst_core.files.delimited import SKILL_SEPARATOR
from kst_core.files.spreadsheet import GUARDED
from kst_core.progress import Progress
from kst_core.reports.outcomes import seq_before_arm
from kst_core.state.codec import header_reader
from streams.ops.models import course_ids
from streams.reads import check_current, require_current
from streams.store.store import Store
from streams.system import System

_STATUS_COLUMNS: dict[str, Any] = {
    "course_id": pl.String,
    "learner_id": pl.String,
    "skill_id": pl.String,
    "mastery": pl.Float64,
    "mastered": pl.Boolean,
    "granted": pl.Boolean,
    "attempts": pl.Int32,
    "phase": pl.String,
    "seq": pl.Int64,
    "model_version": pl.Int64,
    "status": pl.String,
    "p_known": pl.Float64,
    "classes": pl.List(pl.String),
    "arm": pl.String,
}
_HISTORY_COLUMNS: dict[str, Any] = {
    "course_id": pl.String,
    "learner_id": pl.String,
    "position": pl.Int64,
    "seq": pl.Int64,
    "type": pl.String,
    "occurred_at": pl.Datetime("us", "UTC"),
    "item_id": pl.String,
    "skill_ids": pl.List(pl.String),
    "correct": pl.Boolean,
    "score": pl.Float64,
    **dict.fromkeys(("hinted", "dont_know", "counted", "history", "amended"), pl.Boolean),
    "known": pl.Int32,
    "classes": pl.List(pl.String),
    "arm": pl.String,
}
_CELLS = "mastery", "mastered", "granted", "attempts", "p_known"
_CELLS_AT_ONCE = 1_000_000  # learners times skills
_EVENTS_AT_ONCE = 20_000

_read_seq = header_reader("seq")


async def export(
    system: System,
    path: Path,
    course_id: str | None,
    attempted: bool,
    report: Progress,
    class_id: str | None = None,
    with_history: bool = False,
) -> int:
    """Write the file whole or not at all, and return its number of rows."""
    suffix = path.suffix.lower()
    if suffix not in (".parquet", ".csv"):
        raise TutorError(f"cannot tell the format of {path}: end its name in .parquet or .csv")
    if attempted and with_history:
        raise TutorError("--attempted leaves out skills, so it does not go with --history")
    courses, store, learners = course_ids(system, course_id), system.store, 0
    await require_current(system)
    with _draft_of(path) as draft:
        rows = _Spool(draft.parent, _HISTORY_COLUMNS if with_history else _STATUS_COLUMNS)
        for partition in range(store.origin.homes):
            async for model, states in _states(system, partition, courses, class_id):
                classes = await store.classes_of_each(partition, model.id, list(states))
                learners += len(states)
                if with_history:
                    await _add_history(rows, store, partition, model, states, classes)
                else:
                    rows.add(_statuses(model, states, classes, attempted))
            report(partition + 1, store.origin.homes)
        await require_current(system)  # an emptied Redis would have shown nobody
        if class_id is not None and not learners:
            raise TutorError(f"no learner is in a class {class_id!r}; check its id and the course")
        with draft.open("wb") as file:
            if suffix == ".csv":
                cells = map(_for_spreadsheet, rows.columns.items())
                rows.whole().select(cells).sink_csv(file, datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ")
            else:
                rows.whole().sink_parquet(file)
    return rows.count


def _for_spreadsheet(column: tuple[str, Any]) -> pl.Expr:
    """A column of CSV. Its text is guarded as `write_table` guards it."""
    name, kind = column
    value = pl.col(name)
    if kind == pl.List:
        value = pl.when(value.list.len() > 0).then(value.list.join(SKILL_SEPARATOR))
    if kind in (pl.String, pl.List) and name not in ("phase", "status", "type"):
        value = value.str.replace(f"^({GUARDED.pattern})", "'$1")
    return value


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """A file in a scratch folder, which replaces `path` if all goes well."""
    if not path.parent.is_dir():
        raise TutorError(f"there is no folder {path.parent}; create it first")
    with TemporaryDirectory(dir=path.absolute().parent, prefix=".export-") as folder:
        try:
            yield (draft := Path(folder, "draft"))
        except OSError as error:
            raise TutorError(f"cannot write {path}: {error}") from None
        draft.replace(path)


async def _states(
    system: System, partition: int, courses: list[str], class_id: str | None
) -> AsyncIterator[tuple[Model, dict[str, bytes]]]:
    """Each learner's state once, with a model that is at least as new as the state."""
    seen: set[tuple[str, str]] = set()
    store = system.store
    if class_id is None:
        scan = store.scan_states(partition)
    else:
        scan = store.scan_class(partition, courses, class_id)
    async for found in scan:
        [checkpoint] = await store.checkpoints([partition])
        check_current(checkpoint, system.journal.published.get(partition, 0))
        fresh = sorted(key for key in found.keys() - seen if key[0] in courses)
        seen.update(fresh)
        for course, keys in groupby(fresh, itemgetter(0)):
            model = await system.catalog.model(checkpoint.versions[course])
            own, most = list(keys), _CELLS_AT_ONCE // model.tables.skills
            for at in range(0, len(own), most):
                yield model, {key[1]: found[key] for key in own[at : at + most]}


def _statuses(
    model: Model, states: dict[str, bytes], classes: dict[str, list[str]], attempted: bool
) -> pl.DataFrame:
    models = list(map(model.for_learner, states))
    standings = list(map(standing, models, states, states.values(), strict=True))
    seq, phase, skills, _ = map(np.array, zip(*standings, strict=True))
    learner, skill = at = np.nonzero(skills["attempts"] >= int(attempted))
    learners = {
        "learner_id": list(states),
        "phase": phase.tolist(),
        "seq": seq,
        "classes": pl.Series([classes[who] for who in states], dtype=pl.List(pl.String)),
        "arm": pl.Series([own.arm or None for own in models], dtype=pl.String),
    }
    return pl.DataFrame(learners)[learner].with_columns(
        *(pl.Series(name, skills[name][at]) for name in _CELLS),
        status=pl.Series(STATUSES.tolist()).gather(skills["status"][at]),
        skill_id=pl.Series(model.layout.skill_ids).gather(skill),
        course_id=pl.lit(model.id),
        model_version=model.version,
    )


class _Spool:
    """Rows that wait in a folder, so that memory does not grow with the export."""

    def __init__(self, folder: Path, columns: dict[str, Any]) -> None:
        self.columns, self.count = columns, 0
        self._folder, self._parts, self._events = folder, list[Path](), list[dict[str, Any]]()

    def add(self, rows: pl.DataFrame) -> None:
        self._parts.append(self._folder / f"{len(self._parts)}.parquet")
        typed = rows.select(pl.col(name).cast(kind) for name, kind in self.columns.items())
        with self._parts[-1].open("wb") as file:
            typed.write_parquet(file, compression="lz4", statistics=False)
        self.count += len(rows)

    def add_event(self, row: dict[str, Any]) -> None:
        self._events.append(row)
        if len(self._events) >= _EVENTS_AT_ONCE:
            self._flush()

    def whole(self) -> pl.LazyFrame:
        self._flush()
        return pl.scan_parquet(self._parts, glob=False, hive_partitioning=False)

    def _flush(self) -> None:
        self.add(pl.DataFrame(self._events, self.columns))
        self._events.clear()


async def _add_history(
    rows: _Spool,
    store: Store,
    partition: int,
    model: Model,
    states: dict[str, bytes],
    classes: dict[str, list[str]],
) -> None:
    """An event has an arm if it arrived while its learner was in the one that they are in now."""
    sizes = {who: _read_seq(state)[0] for who, state in states.items()}
    async for learner_id, ledger in store.ledgers(partition, sizes, model.number):
        own = model.for_learner(learner_id)
        before = seq_before_arm(model, learner_id, states[learner_id])
        about = {"course_id": model.id, "learner_id": learner_id, "classes": classes[learner_id]}
        for position, moment in enumerate(history(own, learner_id, ledger), 1):
            arm = own.arm if before is not None and moment["seq"] > before else None
            rows.add_event({**moment, **about, "position": position, "arm": arm})
