"""A course from a platform's statements: each quiz is a skill, and each question an item."""

from kst_core.errors import TutorError
from kst_core.files.choices import Choices
from kst_core.files.file import File
from kst_core.files.importers import spaces
from kst_core.files.importers.draft import Draft
from kst_core.files.logs.statements import StatementLog, read_statements, skill_of
from kst_core.foreign.statement import Titled
from kst_core.wording import some


def add_statements(draft: Draft, file: File, wanted: str | None, choices: Choices) -> StatementLog:
    """`wanted` is the title or the id of one of the platform's courses. That becomes a class."""
    log = read_statements(file, str(file), choices)
    courses = {own.setting.course.id: own.setting.course for own in log.every if own.setting.course}
    if course := _choose(file, list(courses.values()), wanted):
        log.every = [own for own in log.every if (own.setting.course or course).id == course.id]
        log.narrow_to(())
        title = course.title or course.id
        draft.settings |= {"name": title, "aliases": [course.id], "classes": {title: [course.id]}}
    answers = {own.item_id: own for own in log.every if own.item_id in log.skills}
    if not draft.items.keys() >= answers.keys():  # or a skill map has said what they practise
        new = [own for item, own in answers.items() if item not in draft.items]
        skills = {skill_of(own): (own.setting.quiz or own.setting).title for own in new}
        spaces.add_skill_map(draft, list(skills), ((own.item_id, [skill_of(own)]) for own in new))
        for skill, name in skills.items():
            draft.skills[skill].setdefault("name", name)
    return log


def _choose(file: File, courses: list[Titled], wanted: str | None) -> Titled | None:
    chosen = [own for own in courses if wanted in (None, own.id, own.title)]
    if len(chosen) > 1 or (wanted and not chosen):
        names = [f"{own.id!r}" + f" ({own.title})" * bool(own.title) for own in courses]
        raise TutorError(
            f"{file} has answers in {some(names, 20) or 'no named course'}; choose one with "
            "--course, by its id or its title"
        )
    return chosen[0] if chosen else None
