"""A file of xAPI statements, Caliper events or Open edX tracking events as a log."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import polars as pl

from kst_core.errors import TutorError
from kst_core.events import Rejection
from kst_core.files.choices import Choices
from kst_core.files.file import File
from kst_core.files.logs.log import Log
from kst_core.files.logs.source import json_records
from kst_core.foreign import formats, openedx
from kst_core.foreign.directory import is_repeat, unplaced_in
from kst_core.foreign.statement import Answer, Meaning, PassedOver, Setting, Voiding
from kst_core.wording import counted

_REPEAT = "a problem that is given both whole and in parts"
_TAKEN = {
    "xapi": "xAPI statements: learner the actor, item the object",
    "caliper": "Caliper events: learner the assignee, item the assignable",
    "openedx": "Open edX tracking events: learner the host and user, item the problem",
    "rejected": "rejected statements: learner and item as the platform named them",
}


@dataclass
class StatementLog(Log):
    """`every` is every answer. The rows have each problem either whole or in parts."""

    every: Sequence[Answer] = field(default=(), repr=False)

    def without_items(self) -> Log:
        """`narrow_to` needs the items."""
        return self

    def narrow_to(self, items: Collection[str]) -> None:
        wholes = chain((own.setting.whole for own in self.every), map(openedx.whole_of, items))
        in_parts = set(filter(None, wholes))
        kept = [own for own in self.every if not is_repeat(own, items, in_parts)]
        self.skipped[_REPEAT] = len(self.every) - len(kept)
        self.skipped = +self.skipped
        if not kept:
            reasons = (f"; {counted(n, self.unit)}: {why}" for why, n in self.skipped.items())
            raise TutorError(f"{self.name} holds no answers{''.join(reasons)}")
        skills = {own.item_id: (skill_of(own),) for own in kept}
        self.rows, self.skills = _rows(kept), dict(sorted(skills.items()))


def read_statements(file: File, name: str, choices: Choices) -> StatementLog:
    if choices != Choices(encoding=choices.encoding):
        raise TutorError(f"{file} holds statements, to which no option but --encoding applies")
    skipped: Counter[str] = Counter()
    kind, answers = _answers_in(file, skipped)
    taken = f"{_TAKEN[kind]}, skill its quiz or else the item, result as marked, order by time"
    notes = [f"Read {file} as {taken}", *file.notes]
    log = StatementLog(name, pl.DataFrame(), {}, skipped, notes, "statement", every=answers)
    log.narrow_to(())
    return log


def skill_of(answer: Answer) -> str:
    """A platform names no skills, and the questions of one quiz are the nearest thing to one."""
    return answer.setting.quiz.id if answer.setting.quiz else answer.item_id


def _answers_in(file: File, skipped: Counter[str]) -> tuple[str, list[Answer]]:
    """The file's format and its answers, without those that are voided or sent twice."""
    kind = formats.format_of(file.opening)
    if kind is None:
        raise TutorError(f"{file} holds no xAPI statements, Caliper events or tracking events")
    if kind == "openedx" and not file.is_json:
        with file.open() as lines:
            bare = (openedx.without_preamble(own.encode(errors="replace")) for own in lines)
            file = file.holding(b"".join(bare))
    answers: dict[tuple[str, str], Answer] = {}
    voided, settings = set[str](), dict[tuple[Any, ...], Setting]()
    members = (member for record in json_records(file) for member in formats.members(record))
    for number, member in enumerate(members, 1):
        for meaning in _meanings(kind, member, file, number):
            match meaning:
                case PassedOver(reason):
                    skipped[reason] += 1
                case Voiding(target):
                    skipped["voids another"] += 1
                    voided.add(target)
                case Answer(learner_id=learner_id, event_id=event_id, setting=own):
                    meaning.setting = settings.setdefault((meaning.item_id, own.course), own)
                    if answers.setdefault((learner_id, event_id), meaning) is not meaning:
                        skipped["sent twice"] += 1
    kept = [answer for answer in answers.values() if answer.event_id not in voided]
    skipped["voided"] = len(answers) - len(kept)
    return kind, kept


def _meanings(kind: formats.Kind, member: Any, file: File, number: int) -> list[Meaning]:
    try:
        if kind == "rejected":
            return [unplaced_in(member) or PassedOver("not a platform's answer")]
        return formats.translate(kind, member, file.path.name.partition(".")[0])
    except Rejection as why:
        raise TutorError(f"{file}, statement {number}: {why}") from None
    except UnicodeError, RecursionError:
        raise TutorError(f"{file}, statement {number}: a value is too deep, or not text") from None


def _rows(answers: list[Answer]) -> pl.DataFrame:
    columns: dict[str, tuple[list[Any], Any]] = {
        "learner_id": ([own.learner_id for own in answers], pl.Categorical),
        "item_id": ([own.item_id for own in answers], pl.Categorical),
        "score": ([own.score if own.correct is None else +own.correct for own in answers], float),
        "occurred_at": ([own.occurred_at for own in answers], pl.Datetime("us", "UTC")),
        "event_id": ([own.event_id for own in answers], pl.String),
        "attempt": ([own.attempt for own in answers], pl.UInt32),
    }
    try:
        rows = pl.DataFrame([pl.Series(name, *column) for name, column in columns.items()])
    except UnicodeError:
        raise TutorError("a statement holds an id that is not text") from None
    rows = rows.with_columns(pl.col("occurred_at").dt.epoch("us").cast(float))
    return rows.select(column for column in rows if column.count())
