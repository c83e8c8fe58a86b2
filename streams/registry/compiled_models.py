"""The compiled models that a process keeps, within a budget of memory."""

from collections import OrderedDict
from typing import Any

import numpy as np

from kst_core.engine.model import Model

BUDGET = 768 * 2**20
_BYTES_PER_ITEM = 1200  # as Python objects: of a course, and again of its fitted parameters


class CompiledModels:
    """Drops the least lately used first, and always keeps the last one that was added.

    The largest course has two models outside the budget: the one in use, and the next. Otherwise
    it and all the others would take turns to push each other out.
    """

    def __init__(self) -> None:
        self._models: OrderedDict[int, Model] = OrderedDict()
        self._sizes: dict[int, int] = {}  # without the course, which versions can share

    def get(self, number: int) -> Model | None:
        if number in self._models:
            self._models.move_to_end(number)
        return self._models.get(number)

    def of_course(self, course_id: str) -> list[Model]:
        """The most lately used comes last."""
        return [model for model in self._models.values() if model.id == course_id]

    def make_room(self, course_id: str) -> None:
        """For the course's next model, before it is built."""
        if self._models:
            self._trim(spared=1 if self._largest().id == course_id else 2)

    def add(self, model: Model, most_of_its_course: int) -> None:
        arrays = sum(_array_bytes(own.tables) for own in (model, *model.arms.values()))
        parameters = _course_bytes(model) if model.parameters else 0
        self._models[model.version] = model
        self._sizes[model.version] = 2 * arrays + parameters  # twice, for a workspace
        for old in self.of_course(model.id)[:-most_of_its_course]:
            self._drop(old)
        self._trim(spared=2)

    def _largest(self) -> Model:
        return max(self._models.values(), key=lambda m: self._sizes[m.version] + _course_bytes(m))

    def _trim(self, spared: int) -> None:
        outside = self.of_course(self._largest().id)[-spared:]
        counted, used = {model.layout for model in outside}, 0
        for n, model in enumerate(reversed([*self._models.values()])):
            if model not in outside:
                size = self._sizes[model.version]
                size += 0 if model.layout in counted else _course_bytes(model)
                if n and used + size > BUDGET:
                    self._drop(model)
                else:
                    used += size
                    counted.add(model.layout)

    def _drop(self, model: Model) -> None:
        del self._models[model.version], self._sizes[model.version]


def _course_bytes(model: Model) -> int:
    return _BYTES_PER_ITEM * len(model.layout.items)


def _array_bytes(tables: Any) -> int:
    if isinstance(tables, tuple):
        return sum(map(_array_bytes, tables))
    return int(tables.nbytes) if isinstance(tables, np.ndarray) else 0
