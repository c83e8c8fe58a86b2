"""Each flag as advice to the course's author: what is wrong, and what to do."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import Literal, TypedDict, get_args

from kst_core.durations import DAY
from kst_core.reports.forgetting import Gap
from kst_core.reports.items import ItemFigures, ItemFlag
from kst_core.reports.prerequisites import Contradiction
from kst_core.reports.skills import (
    LONGEST_STREAK,
    CurvePoint,
    SkillFigures,
    SkillFlag,
    well_attended,
)
from kst_core.wording import counted, labelled

Flag = Literal[
    "reversed_key",
    "no_discrimination",
    "contradicted_prerequisite",
    "no_learning",
    "too_hard",
    "forgetting",
    "slow_mastery",
    "at_bound",
    "too_easy",
    "already_known",
    "weak",
]
"""Worst first."""

_LEAST_LOSS = 0.1  # in the share kept, between the same day and later ones
_MEANINGS = {
    "init": "how many learners know it at the start",
    "learn": "how fast it is learned",
    "guess": "how often it is guessed",
    "slip": "how often those who know it slip",
    "forget": "how fast it is lost",
    "quit0": "how often those who lack it leave",
    "quit1": "how often those who know it leave",
}
_AT_BOUND = {
    "guess": "Look for items that give their answer away, or state how many choices they have.",
    "slip": "Look for items that are unclear, marked too strictly or need another skill.",
}
_TOO_FAST = "Look for a first item that fails for a reason other than the skill."


class Finding(TypedDict):
    """One flag, as advice. `id` is that of the item, the skill or the course that it is about."""

    flag: Flag
    about: Literal["item", "skill", "course"]
    id: str
    message: str


def findings(
    course_id: str,
    items: dict[str, ItemFigures],
    skills: dict[str, SkillFigures],
    contradicted: list[Contradiction],
    gaps: list[Gap],
) -> list[Finding]:
    """Worst first. Among items or skills with the same flag, the most answered come first."""
    found = [
        Finding(flag=flag, about="item", id=id, message=_about_item(id, item, flag, skills))
        for id, item in sorted(items.items(), key=lambda pair: -pair[1]["answers"])
        for flag in item["flags"]
    ]
    found += (
        Finding(flag=flag, about="skill", id=id, message=_about_skill(id, skill, flag))
        for id, skill in sorted(skills.items(), key=lambda pair: -pair[1]["answers"])
        for flag in skill["flags"]
    )
    found += (_about_prerequisite(pair, skills) for pair in contradicted)
    found += _about_forgetting(course_id, gaps)
    rank = {flag: n for n, flag in enumerate(get_args(Flag))}
    return sorted(found, key=lambda finding: rank[finding["flag"]])


def _about_item(id: str, item: ItemFigures, flag: ItemFlag, skills: dict[str, SkillFigures]) -> str:
    names = [skills[skill]["name"] or skill for skill in item["skills"]]
    it = f"Item “{id}”" + ("" if names == [id] else f" (skill {' + '.join(names)})")
    learners = counted(item["learners"], "learner")
    share = f"{item['first_share_right']:.0%} of {learners} got it right at the first try"
    match flag:
        case "reversed_key":
            return (
                f"{it} is marked wrong more often for learners who do well on other items "
                f"({learners}). Check its answer key, and look for a misleading wording."
            )
        case "no_discrimination":
            return (
                f"{it} goes about as well for weak learners as for strong ones ({learners}). "
                "Check that it is clear, cannot be guessed and tests its skill, or retire it."
            )
        case "too_hard":
            return (
                f"{it} is too hard: {share}. Check its key and the answers that it accepts, or "
                "teach more before it."
            )
        case "too_easy":
            return f"{it} is too easy: {share}. Make it harder, or keep it only as a warm-up."


def _about_skill(id: str, skill: SkillFigures, flag: SkillFlag) -> str:
    it, curve = f"Skill {_name(id, skill)}", well_attended(skill["learning_curve"])
    match flag:
        case "no_learning":
            early, late = map(_share_right, (curve[: len(curve) // 2], curve[len(curve) // 2 :]))
            return (
                f"{it} does not improve with practice: {early:.0%} of early attempts are right, "
                f"and {late:.0%} of later ones. Unless its later items are simply harder, improve "
                "its teaching or feedback, or split it if its items need different things."
            )
        case "already_known":
            return (
                f"{it} is known from the start: {curve[0]['share_right']:.0%} are right at the "
                "first attempt. Spend less time on it, or give it harder items."
            )
        case "slow_mastery":
            streak = skill["right_answers_to_mastery"] or f"over {LONGEST_STREAK}"
            return (
                f"{it} takes {streak} right answers in a row to master, since each says so "
                "little. Give it items that are harder to guess, or lower the mastery threshold."
            )
        case "at_bound":
            held = (
                f"{name} ({_MEANINGS[name]}) at {skill['parameters'][name]:.2f}"
                for name in skill["at_bound"]
            )
            advice = dict.fromkeys(_AT_BOUND.get(name, _TOO_FAST) for name in skill["at_bound"])
            return (
                f"{it} has reached a bound of the fit, so the truth may lie beyond it: "
                f"{' and '.join(held)}. {' '.join(advice)} Or move the bound with --bound."
            )
        case "weak":
            return f"{it} {_weakness(skill)}"


def _share_right(curve: list[CurvePoint]) -> float:
    return fmean([p["share_right"] for p in curve], [p["answers"] for p in curve])


def _weakness(skill: SkillFigures) -> str:
    reasons, answers = skill["weak_because"], counted(skill["answers"], "answer")
    if "no_answers" in reasons:
        return "has no answers, so its parameters are assumed. Check that learners can reach it."
    if "all_right" in reasons:
        return (
            f"has no wrong answer in {answers}, so its parameters are mostly assumed. Wait for "
            "more learners, or add harder items."
        )
    if "all_wrong" in reasons:
        return (
            f"has no right answer in {answers}, so its parameters are mostly assumed. Check its "
            "keys, or add easier items."
        )
    if "uninformative" in reasons:
        return (
            "has answers that hardly tell who knows it. Check that its items all test the same "
            "thing, and cannot be guessed."
        )
    *others, last = (_MEANINGS[reason.removeprefix("uncertain_")] for reason in reasons)
    unsure = f"{', '.join(others)} and {last}" if others else last
    brief = skill["answers"] < 3 * skill["learners"]
    advice = "Ask each learner three or more questions on it" if brief else "Wait for more learners"
    return f"has {answers}, too few to tell {unsure}. {advice}."


def _about_prerequisite(pair: Contradiction, skills: dict[str, SkillFigures]) -> Finding:
    skill, needed = (_name(id, skills[id]) for id in (pair["skill"], pair["requires"]))
    message = (
        f"Skill {skill} is said to require {needed}, yet about {pair['share_without']:.0%} of "
        f"{counted(pair['learners'], 'learner')} had it without that. Remove or reverse the "
        f"prerequisite, or check whether the items of {needed} are harder than they should be."
    )
    return Finding(
        flag="contradicted_prerequisite", about="skill", id=pair["skill"], message=message
    )


def _about_forgetting(course_id: str, gaps: list[Gap]) -> Iterator[Finding]:
    soon, soon_error = _share_kept([gap for gap in gaps if gap["seconds"] < DAY])
    late, late_error = _share_kept([gap for gap in gaps if gap["seconds"] >= DAY])
    if soon - late > max(_LEAST_LOSS, 3 * math.hypot(soon_error, late_error)):
        message = (
            f"Learners forget: after a right answer, {soon:.0%} get the skill right again within "
            f"a day, but {late:.0%} after a longer gap. Bring them back for the reviews that the "
            "tutor schedules."
        )
        yield Finding(flag="forgetting", about="course", id=course_id, message=message)


def _share_kept(gaps: list[Gap]) -> tuple[float, float]:
    """The share kept over these bands together, and an upper bound on its standard error."""
    if not (answers := sum(gap["after_right"] for gap in gaps)):
        return 0.0, math.inf
    kept = sum(gap["after_right"] * (gap["share_kept"] or 0) for gap in gaps)
    return kept / answers, 0.5 / math.sqrt(answers)


def _name(id: str, skill: SkillFigures) -> str:
    return f"“{labelled(id, skill['name'])}”"
