"""The whole fit: BKT, the prediction layer on top of it, memory, and the structure's model."""

from contextlib import suppress

from pydantic import ValidationError

from kst_core.answers import Answers
from kst_core.belief.fit_memory import fit_memory
from kst_core.bkt.fit import fit_bkt
from kst_core.bkt.options import BktOptions
from kst_core.course import Course
from kst_core.parameters import Parameters
from kst_core.progress import Progress

DEFAULTS = BktOptions()


def fit(
    course: Course,
    answers: Answers,
    options: BktOptions = DEFAULTS,
    start: Parameters | None = None,
    progress: Progress | None = None,
) -> Parameters:
    """Fit all that the course can use or, with `options.plain`, BKT alone.

    `start` is an earlier fit to set out from.
    """
    parameters = fit_predictions(course, answers, options, start, progress)
    if options.plain:
        return parameters
    parameters = parameters.model_copy(update={"memory": fit_memory(course, parameters, answers)})
    if not uses_kst(course):
        return parameters
    from kst_core.kst.fit import fit_kst  # slow to import, and often not needed

    kst = fit_kst(course, answers, start.kst if start else None)
    return parameters.model_copy(update={"kst": kst})


def fit_predictions(
    course: Course,
    answers: Answers,
    options: BktOptions = DEFAULTS,
    start: Parameters | None = None,
    progress: Progress | None = None,
) -> Parameters:
    """The part of `fit` that `mastery` and `p_correct` depend on."""
    parameters = fit_bkt(course, answers, options, start, progress)
    layer = None
    if not options.plain:
        from kst_core.predict.fit_layer import fit_layer  # slow to import

        layer = fit_layer(course, parameters, answers)
    return with_options(parameters.model_copy(update={"predictor": layer}), options)


def options_of(parameters: Parameters) -> BktOptions:
    """The options that `fit` was given, without any that an edit of the file has made invalid."""
    stored = parameters.diagnostics.get("options")
    stored = stored if isinstance(stored, dict) else {}
    with suppress(ValidationError):
        return BktOptions.model_validate(stored)
    options = BktOptions()
    for name, value in stored.items():
        with suppress(ValidationError):
            options = BktOptions.model_validate(options.model_dump() | {name: value})
    return options


def with_options(parameters: Parameters, options: BktOptions) -> Parameters:
    """The parameters, with a note of the options for `options_of` to find."""
    asked = options.model_dump(mode="json", exclude_defaults=True)
    return parameters.model_copy(
        update={"diagnostics": parameters.diagnostics | {"options": asked}}
    )


def uses_kst(course: Course) -> bool:
    """Whether the KST model has any effect: the course has a structure, or assesses."""
    return bool(course.has_structure or course.max_questions)
