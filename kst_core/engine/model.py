"""A course and its parameters, compiled for the engine, and the workspace that runs it."""

import json
import threading
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from itertools import accumulate, pairwise
from types import MappingProxyType

import numpy as np

from kst_core import limits
from kst_core.belief.knowledge import build_belief
from kst_core.bkt.tracing import UPDATE, build_tracer
from kst_core.compiled.box import Box
from kst_core.compiled.jit import Rows, specialised
from kst_core.compiled.scratch import freeze, with_own_scratch
from kst_core.course import Course
from kst_core.engine.kernels import Folded, fold, survey
from kst_core.engine.mentions import AIMED_AT, EXCLUDED, MENTION, REQUIRED
from kst_core.engine.tables import GROUP, RESULT, Tables
from kst_core.errors import TutorError
from kst_core.kst.assessment import build_assessor
from kst_core.logic import LOGIC
from kst_core.parameters import Memory, Parameters
from kst_core.practice.allowed import tag_key
from kst_core.practice.curriculum import REASONS, build_curriculum
from kst_core.predict.layer import build_predictor
from kst_core.remembered import remembered
from kst_core.state.fields import ASSESSMENT, BLOCKED, COMPLETE, PRACTICE, blank_learner
from kst_core.state.ledger import ENTRY, Entries, group_key
from kst_core.structure.layout import Inventory, Layout, ints
from kst_core.structure.states import Structure

# A fit may say that everyone knows a skill, but a learner must still show it.
INITIAL_LOG_ODDS = (-4.0, 1.0)
_NO_DETAILS = np.empty(0, MENTION)
_NO_LEDGERS: Mapping[int, Rows] = MappingProxyType({})


class Model:
    """Everything that affects results. It is built once for each version and is read-only, so
    threads share it without a lock.

    Args:
        inventory: all that the course has had up to this version. By default, what it has now.
        number: what stands for the course in ledger entries.
        in_arm: the experiment's id and the arm whose settings the course has.
        like: a model of the same skills and items, whose structure need not be worked out again.

    Attributes:
        arm: that arm's name.
        tag: what stands for the course in the ids of records.
        item_numbers: the stored number of each item id and alias, retired ones included.
        skill_numbers: that of each skill that the course has, by its id and by any former one.
        arms: the model of each arm of the course's experiment.
        item_names: the item ids in array order, then None, which NO_ITEM indexes.
        skill_names: the skill ids by variable, retired ones included.
        reasons: a recommendation's `reason`, by its phase and the policy's index of it.
        later_steps: for each step of a problem, the ids of those that follow it.
    """

    def __init__(
        self,
        course: Course,
        parameters: Parameters | None = None,
        version: int = 0,
        inventory: Inventory | None = None,
        number: int = 0,
        logic: int = LOGIC,
        in_arm: tuple[str, str] | None = None,
        like: Model | None = None,
    ) -> None:
        self.id, self.course, self.version, self.number = course.id, course, version, number
        self.tag = blake2b(course.id.encode(), digest_size=6).hexdigest()
        self._inventory: Inventory | None = inventory
        self._under: dict[int, Model] = {}
        same_layout = like is not None and like._inventory is inventory
        self.layout: Layout = like.layout if like and same_layout else Layout(course, inventory)
        self.structure: Structure = like.structure if like else Structure(course)
        layout, structure = self.layout, self.structure
        fitted = (parameters or Parameters()).renamed(layout.former)
        self.parameters: Parameters | None = fitted
        self._in_arm, self.arm = in_arm, in_arm[1] if in_arm else None
        self.arms: dict[str, Model] = {}
        if experiment := course.experiment:
            shared = parameters, version, inventory, number, logic
            for name in experiment.arms:
                self.arms[name] = Model(course.in_arm(name), *shared, (experiment.id, name), self)
        self.item_numbers = _item_numbers(layout)
        indexes = {old: layout.skill_index[now] for old, now in layout.former.items()}
        indexes |= layout.skill_index
        stored, size = layout.numbering.variable_at.argsort().tolist(), len(course.skills)
        self.skill_numbers = {skill: stored[n] for skill, n in indexes.items() if n < size}
        self._skill_indexes = indexes
        self.item_names = np.array([*layout.item_ids, None], object)
        self.skill_names = np.array([variable[0] for variable in layout.variables], object)
        self.reasons = np.empty((BLOCKED + 1, len(REASONS)), object)
        self.reasons[ASSESSMENT], self.reasons[PRACTICE] = course.assessment.policy, REASONS
        self.reasons[COMPLETE], self.reasons[BLOCKED] = "complete", "blocked"
        self.later_steps = {
            layout.item_ids[step]: [layout.item_ids[later] for later in steps[n + 1 :]]
            for steps in layout.problems.values()
            for n, step in enumerate(steps)
        }

        tracer, groups = build_tracer(course, fitted, layout)
        predictor = build_predictor(fitted, layout, tracer)
        initial = tracer.init[0, : structure.size].clip(*INITIAL_LOG_ODDS) if logic > 1 else None
        assessor = build_assessor(course, fitted.kst, layout, structure, logic, initial)
        memory = fitted.memory or Memory()
        infers = course.has_structure or not assessor.plain
        self.tables = Tables(
            logic=logic,
            version=version + 1,
            arm=group_key(json.dumps(in_arm)) if in_arm else 0,
            skills=size,
            pass_score=float(course.pass_score),
            renamed_in=ints([layout.renamed_in.get(skill, -1) + 1 for skill in layout.skill_ids]),
            numbering=layout.numbering,
            items=layout.item_map,
            groups=_by_key({name: row for name, row in groups.items() if name}),
            tracer=tracer,
            predictor=predictor,
            assessor=assessor,
            belief=build_belief(course, memory, layout, structure, tracer, infers),
            curriculum=build_curriculum(course, layout, self.structure, predictor),
            learner=blank_learner(len(layout.variables)),
            goal=np.zeros(len(layout.variables), bool),
            flags_before=np.zeros(len(layout.variables), np.uint8),
            mastery_before=np.zeros(limits.SKILLS_PER_ITEM),
            reading=np.zeros(1, ENTRY),
            read=np.zeros(1, RESULT),
            updates=np.zeros(limits.SKILLS_PER_ITEM, UPDATE),
        )
        freeze(self.tables)
        self._threads = threading.local()

    def under(self, logic: int) -> Model:
        """This version as another logic would have it. Only a rebuild or a replay needs one."""
        if logic == self.tables.logic:
            return self
        if logic not in self._under:
            assert self.parameters, "they were dropped"
            version = self.course, self.parameters, self.version, self._inventory, self.number
            self._under[logic] = Model(*version, logic, self._in_arm)
        return self._under[logic]

    def drop_parameters(self) -> None:
        """They can take more memory than all the arrays, and only `under` needs them."""
        for model in self, *self.arms.values():
            model.parameters = None

    def for_learner(self, learner_id: str) -> Model:
        """The model of the learner's arm if an experiment runs, and otherwise this one."""
        experiment = self.course.experiment
        return self.arms[experiment.arm_of(learner_id)] if experiment else self

    def skills_named(self, skills: list[int]) -> list[str]:
        skill_ids = self.layout.skill_ids
        return [skill_ids[skill] for skill in skills]

    @property
    def workspace(self) -> Workspace:
        """The calling thread's workspace."""
        if not hasattr(self._threads, "workspace"):
            self._threads.workspace = Workspace(self.tables, self._skill_indexes)
        workspace: Workspace = self._threads.workspace
        return workspace


class Workspace:
    """One thread's copy of the arrays that a model's kernels write to."""

    def __init__(self, tables: Tables, skill_index: dict[str, int]) -> None:
        self._box = Box(with_own_scratch(tables))
        self._skill_index = skill_index
        indexes, entries = np.empty(0, np.intp), np.empty(0, ENTRY)
        self._fold = specialised(
            fold, self._box, b"", indexes, indexes, entries, 0, _NO_DETAILS, False
        )

    def fold(
        self,
        states: list[bytes],
        owners: list[int],
        entries: Entries,
        ledgers: Mapping[int, Rows] = _NO_LEDGERS,
        silent: bool = False,
    ) -> tuple[list[bytes], Folded]:
        """Apply each entry to its owner's state. Returns the new states, and all that happened.

        `ledgers` has the earlier entries of each owner who may have to be folded again. Their
        details are among those of `entries`.
        """
        new, owned, everything = len(owners), np.array(owners, np.intp), entries
        if ledgers:
            packed = b"".join(rows.tobytes() for rows in (entries.rows, *ledgers.values()))
            everything = Entries.unpacked(packed, entries.details)
            owned = np.append(owned, np.repeat(list(ledgers), list(map(len, ledgers.values()))))
        details = (
            np.array([*self._details(everything)], MENTION) if entries.details else _NO_DETAILS
        )
        ends = np.array([*accumulate(map(len, states))], np.intp)
        folded = self._fold(
            self._box, b"".join(states), ends, owned, everything.rows, new, details, silent
        )
        if ledgers:
            entries.rows["seq"] = everything.rows["seq"][:new]
        joined = folded.states.tobytes()
        return [joined[a:b] for a, b in pairwise([0, *folded.ends.tolist()])], folded

    def survey(self, state: bytes) -> tuple[Rows, float]:
        return survey(self._box, state)

    def _details(self, entries: Entries) -> Iterator[tuple[int, int, int, int]]:
        for n, identity in entries.detailed():
            details, index = entries.details[identity], self._skill_index
            yield from ((n, index[s], AIMED_AT, 0) for s in details.get("goal", ()) if s in index)
            filters = details.get("require_tags", []), details.get("exclude_tags", [])
            for kind, tags in zip((REQUIRED, EXCLUDED), filters, strict=True):
                keys = sorted(set(map(tag_key, tags)))[: limits.FILTER_TAGS]
                yield from ((n, key, kind, 0) for key in keys)


@remembered
def _item_numbers(layout: Layout) -> dict[str, int]:
    numbers = dict(zip(layout.item_ids, layout.numbering.item_number.tolist(), strict=True))
    return {name: numbers[own] for name, own in layout.item_ids_by_name.items()}


def _by_key(rows: dict[str, int]) -> Rows:
    names: dict[int, str] = {}
    for name in rows:
        if (other := names.setdefault(group_key(name), name)) != name:
            raise TutorError(f"the groups {other!r} and {name!r} have one checksum; rename one")
    return np.array([(key, rows[name]) for key, name in sorted(names.items())], GROUP)
