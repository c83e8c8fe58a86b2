"""The options that `fit`, `evaluate` and `report` share: what the BKT fit estimates."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from kst_core.errors import TutorError, explain
from streams.cli.options import shared_options

if TYPE_CHECKING:
    from kst_core.bkt.options import BktOptions

Level = Literal["skill", "kind", "item"] | None


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="What is fitted")


def _bkt_options(
    plain: Annotated[bool, _option("Only init, learn, guess and slip.", "--plain")] = False,
    forget: Annotated[bool, _option("Fit forgetting.", "--forget")] = False,
    quit: Annotated[bool, _option("Fit quitting, whether or not it shows.", "--quit")] = False,
    guess_slip_by: Annotated[Level, _option("One guess and slip for each. Default: skill.")] = None,
    learn_by: Annotated[Level, _option("One learn rate for each. Default: skill.")] = None,
    init_by_group: Annotated[bool, _option("Fit init for each group.", "--init-by-group")] = False,
    fix: Annotated[
        list[str] | None,
        _option("Hold a parameter at VALUE, or at its starting values.", metavar="NAME[=VALUE]"),
    ] = None,
    bound: Annotated[
        list[str] | None, _option("Limit a parameter, as in guess=0:0.3.", metavar="NAME=LOW:HIGH")
    ] = None,
    starts: Annotated[int | None, _option("Starting points for each skill.")] = None,
    seed: Annotated[int | None, _option("Seeds the starting points, and any split.")] = None,
    pooling: Annotated[
        float | None, _option("Observations that a skill borrows from the course. 0: none.")
    ] = None,
    shrinkage: Annotated[
        float | None, _option("Observations that an item, kind or group borrows from its skill.")
    ] = None,
    active_days: Annotated[
        float | None, _option("Who answered within this many days of the log's end has not quit.")
    ] = None,
) -> BktOptions:
    given = {name: value for name, value in locals().items() if value is not None}
    from pydantic import ValidationError

    from kst_core.bkt.options import BktOptions

    fixed = (text.partition("=") for text in given.pop("fix", ()))
    bounds = (text.partition("=") for text in given.pop("bound", ()))
    given["fixed"] = {name: value if equals else None for name, equals, value in fixed}
    given["bounds"] = {name: limits.split(":") for name, _, limits in bounds}
    try:
        return BktOptions(**given)
    except ValidationError as error:
        raise TutorError(f"bad option: {explain(error)}. See --help") from None


with_fit_options = shared_options("options", _bkt_options)
