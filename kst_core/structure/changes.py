"""How one version of a course differs from another."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from kst_core.course import Course, Experiment, Skill
from kst_core.wording import some


def changes(old: Course, new: Course) -> list[str]:
    """One line for each kind of change. Nothing if the two are the same."""
    had = {skill.id for skill in old.skills}
    renamed = {name: s.id for s in new.skills if s.id not in had for name in s.renamed_from}
    pairs = [f"{name!r} to {now!r}" for name, now in renamed.items() if name in had]
    old = _with_new_ids(old, renamed) if pairs else old
    lines = [
        *([f"skills renamed ({len(pairs):,}): {some(pairs, 10)}"] if pairs else []),
        *_compare("skills", "removed", *({s.id: s for s in c.skills} for c in (old, new))),
        *_compare("items", "retired", *({i.id: i for i in c.all_items} for c in (old, new))),
    ]
    lines += _blocked_goals(old, new)
    before, after = ({frozenset(state) for state in c.states or ()} for c in (old, new))
    if before != after:
        lines.append(f"states: {len(after - before):,} added, {len(before - after):,} removed")
    keys = "prior", "aliases", "classes"
    lines += [f"{key}: changed" for key in keys if getattr(old, key) != getattr(new, key)]
    was, now = _settings(old), _settings(new)
    lines += [f"{key}: {was[key]} -> {now[key]}" for key in now if was[key] != now[key]]
    return lines + _experiment_changes(old.experiment, new.experiment)


def arms_of(experiment: Experiment) -> str:
    """Each arm with its share of the learners, and with the settings that it overrides."""
    total, arms = sum(arm.share for arm in experiment.arms.values()), []
    for name, arm in experiment.arms.items():
        settings = [f"practice.{key} {value}" for key, value in arm.practice.items()]
        settings += [f"assessment.{key} {value}" for key, value in arm.assessment.items()]
        arms.append(f"{name!r} ({', '.join([f'{100 * arm.share / total:.3g}%', *settings])})")
    return ", ".join(arms)


def _experiment_changes(old: Experiment | None, new: Experiment | None) -> list[str]:
    if old == new:
        return []
    if old and new and old.id == new.id:
        return [
            f"experiment {new.id!r}: {arms_of(old)} -> {arms_of(new)}",
            "warning: its report will mix the old arms with the new, unless it gets a new id",
        ]
    ended = [f"experiment {old.id!r} ends; make its report first"] if old else []
    return ended + ([f"experiment {new.id!r} begins: {arms_of(new)}"] if new else [])


def _with_new_ids(course: Course, renamed: Mapping[str, str]) -> Course:
    def now(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(renamed.get(name, name) for name in names)

    def moved(skill: Skill) -> Skill:
        needs = {
            "requires": now(skill.requires),
            "requires_any": tuple(map(now, skill.requires_any)),
        }
        return skill.model_copy(update={"id": renamed.get(skill.id, skill.id), **needs})

    update: dict[str, Any] = {
        "skills": tuple(map(moved, course.skills)),
        "items": tuple(i.model_copy(update={"skills": now(i.skills)}) for i in course.all_items),
        "states": course.states and tuple(map(now, course.states)),
    }
    return Course.model_construct(**dict(course) | update)


def _blocked_goals(old: Course, new: Course) -> list[str]:
    was, now = ({skill for item in c.all_items for skill in item.skills} for c in (old, new))
    if not (lost := [repr(skill) for skill in sorted(was - now)]):
        return []
    return [f"warning: no item is left for these skills, so they can block a goal: {some(lost)}"]


def _compare(
    kind: str, gone: str, old: Mapping[str, BaseModel], new: Mapping[str, BaseModel]
) -> Iterator[str]:
    groups = {
        "added": [repr(name) for name in new if name not in old],
        gone: [repr(name) for name in old if name not in new],
    }
    for name, entry in new.items():
        if name in old and entry != old[name]:
            for field, value in entry:
                if value != getattr(old[name], field) and field != "renamed_from":
                    groups.setdefault(f"with a change to {field}", []).append(repr(name))
    for what, names in groups.items():
        if names:
            yield f"{kind} {what} ({len(names):,}): {some(names, 10)}"


def _settings(course: Course) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    apart = {"skills", "items", "states", "prior", "experiment", "aliases", "classes"}
    for key, value in course.model_dump(exclude=apart).items():
        nested = isinstance(value, dict)
        settings |= {f"{key}.{k}": v for k, v in value.items()} if nested else {key: value}
    return settings
