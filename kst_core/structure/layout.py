"""Where each skill and item sits in the kernels' arrays, and the number it is stored under."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kst_core import limits
from kst_core.compiled.jit import Floats, Ints
from kst_core.course import Course, Item, item_ids_by_name
from kst_core.errors import TutorError

Variable = tuple[str, ...]
"""A skill, or the sorted skills of a multi-skill item: something a learner has or lacks."""


def variable_of(item: Item) -> Variable:
    return tuple(sorted(item.skills))


@dataclass(frozen=True)
class Inventory:
    """Every variable and item that a course has ever had, in order of first appearance.

    Stored state refers to them by position here, so it outlives any change to the course. A
    renamed skill keeps its position.

    Attributes:
        former: for each id that a skill no longer has, the one that it has now.
        renamed_in: for each skill that was renamed, the version that did it.
    """

    variables: tuple[Variable, ...] = ()
    items: dict[str, Item] = field(default_factory=dict)
    former: dict[str, str] = field(default_factory=dict)
    renamed_in: dict[str, int] = field(default_factory=dict)

    def extended(self, course: Course, version: int = 0) -> Inventory:
        if renames := self._renames(course):
            return self._renamed(renames, version).extended(course, version)
        skills = [(skill.id,) for skill in course.skills]
        variables = dict.fromkeys([*self.variables, *skills, *map(variable_of, course.all_items)])
        items = self.items | {item.id: item for item in course.all_items}
        if len(variables) > limits.VARIABLES_EVER or len(items) > limits.ITEMS_EVER:
            raise TutorError(
                f"over all its versions a course may have {limits.VARIABLES_EVER:,} skills and "
                f"skill sets and {limits.ITEMS_EVER:,} items; publish this one under a new id"
            )
        declared = {name: skill.id for skill in course.skills for name in skill.renamed_from}
        former = {
            old: now for old, now in (self.former | declared).items() if (old,) not in variables
        }
        return Inventory(tuple(variables), items, former, self.renamed_in)

    def item_ids_by_name(self, course: Course) -> dict[str, str]:
        """For all that an event may call an item, under this version of the course."""
        return item_ids_by_name(course.all_items, list(self.items.values()))

    def _renames(self, course: Course) -> dict[str, str]:
        """The new id of each skill that has one. After a rollback, that is its earlier id."""
        had, taught = set(self.variables), {skill.id for skill in course.skills}
        renames: dict[str, str] = {}
        for skill in course.skills:
            names = (self.former.get(name, name) for name in (skill.id, *skill.renamed_from))
            free = (n for n in names if (n,) in had and n not in taught and n not in renames)
            if (skill.id,) not in had and (name := next(free, None)):
                renames[name] = skill.id
        return renames

    def _renamed(self, renames: dict[str, str], version: int) -> Inventory:
        def now(names: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(renames.get(name, name) for name in names)

        return Inventory(
            tuple(tuple(sorted(now(variable))) for variable in self.variables),
            {
                name: i.model_copy(update={"skills": now(i.skills)})
                for name, i in self.items.items()
            },
            {old: renames.get(name, name) for old, name in self.former.items()} | renames,
            self.renamed_in | dict.fromkeys(renames.values(), version),
        )


class Numbering(NamedTuple):
    """Stored number to array index and, for items, back."""

    variable_at: Ints
    item_number: Ints
    item_at: Ints


class ItemMap(NamedTuple):
    """What each item needs. A link is one skill of one item.

    Attributes:
        variable: (items,) the variable that puts the item within reach.
        first_link: (items + 1,) item i has the links `first_link[i]:first_link[i + 1]`.
        skill: (links,)
    """

    variable: Ints
    first_link: Ints
    skill: Ints


class GivenRates(NamedTuple):
    """(items,) what the course says of each item. NaN where it gives no slip or guess."""

    slip: Floats
    guess: Floats
    least_guess: Floats


class Layout:
    """The course's variables and items in array order.

    Variables: the course's skills as listed, then sets of them, then whatever is retired.
    Items: the course's, sorted by id because the first wins a tie, then the retired ones.

    Attributes:
        former, renamed_in, item_ids_by_name: the inventory's.
        problems: the steps of each problem in file order, by its first.
        openers: the course's items that are not later steps, and so can be asked on their own.
    """

    def __init__(self, course: Course, inventory: Inventory | None = None) -> None:
        inventory = inventory or Inventory().extended(course)
        self.former, self.renamed_in = inventory.former, inventory.renamed_in
        self.item_ids_by_name = inventory.item_ids_by_name(course)
        self.skill_ids = [skill.id for skill in course.skills]
        taught = set(self.skill_ids)
        sets = [v for v in inventory.variables if len(v) > 1 and taught.issuperset(v)]
        current = [(skill,) for skill in self.skill_ids] + sets
        self.variables = list(dict.fromkeys([*current, *inventory.variables]))
        self.current_variables = len(current)
        self.variable_index = {variable: n for n, variable in enumerate(self.variables)}
        self.skill_index = {v[0]: n for v, n in self.variable_index.items() if len(v) == 1}

        offered = {item.id: item for item in sorted(course.all_items, key=lambda item: item.id)}
        retired = [item for item in inventory.items.values() if item.id not in offered]
        self.items = [*offered.values(), *retired]
        self.current_items = len(offered)
        self.item_ids = [item.id for item in self.items]
        self.item_index = {item: n for n, item in enumerate(self.item_ids)}
        steps: defaultdict[str, list[int]] = defaultdict(list)
        for item in course.all_items:
            if item.problem is not None:
                steps[item.problem].append(self.item_index[item.id])
        self.problems = {own[0]: own for own in steps.values()}
        later = {step for own in steps.values() for step in own[1:]}
        self.openers = [item for item in range(self.current_items) if item not in later]

        variable_at = ints([self.variable_index[variable] for variable in inventory.variables])
        item_at = ints([self.item_index[item] for item in inventory.items])
        self.numbering = Numbering(variable_at, ints(item_at.argsort()), item_at)
        self.item_map = ItemMap(
            variable=ints([self.variable_index[variable_of(item)] for item in self.items]),
            first_link=ints(np.cumsum([0, *(len(item.skills) for item in self.items)])),
            skill=ints([self.skill_index[skill] for item in self.items for skill in item.skills]),
        )
        rates = np.array([(item.slip, item.guess, item.least_guess) for item in self.items], float)
        self.given = GivenRates(*rates.reshape(-1, 3).T)


def given_or(given: Floats, usual: Floats) -> Floats:
    return np.where(np.isnan(given), usual, given)


def ints(values: object) -> Ints:
    return np.array(values, np.int32)
