"""The parameter file: what a fit learns about a course."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field

from kst_core.course import Bkt, Probability, Skill, Strict
from kst_core.kst.parameters import KstParameters
from kst_core.predict.weights import PredictorParameters

_DEFAULTS = Bkt()


class BktValues(NamedTuple):
    init: float
    guess: float
    slip: float
    learn: float
    forget: float


class SkillParameters(Bkt):
    """The last three are None unless fitted. Quit rates never affect the online update."""

    forget: Probability | None = None  # type: ignore[assignment]
    quit0: Probability | None = None
    quit1: Probability | None = None


class ItemParameters(Strict):
    """What replaces a skill's values for one item, or one kind of item."""

    learn: Probability | None = None
    guess: Probability | None = None
    slip: Probability | None = None


class Memory(Strict):
    """How skills fade: after so many days, 1 / (1 + days / stability) of a new skill is left.

    Attributes:
        stability: in days.
        growth: a well-spaced success multiplies a skill's stability by this.
    """

    stability: float = Field(90.0, ge=0.01, le=1e9)
    growth: float = Field(4.0, ge=1, le=100)


class Parameters(Strict):
    """Parameters outlive changes to the course, so ids that it does not have are ignored.

    Attributes:
        pooled: the estimate over all skills, for a skill that has no values of its own.
        kinds: by kind of item, then by skill.
        items: by item, then by skill.
        groups: `init` by learner group, then by skill.
    """

    format: Literal[1] = 1
    skills: dict[str, SkillParameters] = Field(default_factory=dict)
    pooled: SkillParameters | None = None
    kinds: dict[str, dict[str, ItemParameters]] = Field(default_factory=dict)
    items: dict[str, dict[str, ItemParameters]] = Field(default_factory=dict)
    groups: dict[str, dict[str, Probability]] = Field(default_factory=dict)
    kst: KstParameters = KstParameters()
    memory: Memory | None = None
    predictor: PredictorParameters | None = None
    diagnostics: dict[str, Any] = Field(default_factory=dict)

    def renamed(self, former: Mapping[str, str]) -> Self:
        """The parameters under the skills' new ids. Values that a new id has already are kept."""
        if not former:
            return self

        def keyed(values: dict[str, Any]) -> dict[str, Any]:
            return {former[name]: v for name, v in values.items() if name in former} | values

        def listed(names: list[str]) -> list[str]:
            return [former.get(name, name) for name in names]

        fields = self.model_dump(mode="json", exclude_none=True)
        fields["skills"] = keyed(fields["skills"])
        for section in "kinds", "items", "groups":
            fields[section] = {name: keyed(values) for name, values in fields[section].items()}
        if isinstance(prior := fields["kst"].get("prior", []), dict):
            prior["weights"] = keyed(prior["weights"])
        else:
            for state in prior:
                state["skills"] = listed(state["skills"])
        if layer := fields.get("predictor"):
            layer["skills"], layer["trusted"] = keyed(layer["skills"]), listed(layer["trusted"])
            layer["skill_sets"] = [(sorted(listed(s)), own) for s, own in layer["skill_sets"]]
        return self.model_validate(fields)

    def bkt(self, skill: Skill) -> Bkt:
        """The values in force: the skill's fitted ones, else its author's, else the pooled."""
        return Bkt(**self.bkt_values(skill)._asdict())

    def bkt_values(self, skill: Skill) -> BktValues:
        """What `bkt` gives, without the cost of validating the values again."""
        fitted = self.skills.get(skill.id) or (self.pooled if skill.bkt == _DEFAULTS else None)
        own = fitted or skill.bkt
        forget = skill.bkt.forget if own.forget is None else own.forget
        return BktValues(own.init, own.guess, own.slip, own.learn, forget)
