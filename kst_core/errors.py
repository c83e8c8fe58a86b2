"""Errors that are the user's to fix."""

from pydantic import ValidationError


class TutorError(Exception):
    """A failure whose message gives the cause and the remedy, so it needs no traceback."""


class UnreadableState(TutorError):
    def __str__(self) -> str:
        return (
            "a learner's stored state is damaged, or is from a newer release or course version. "
            "`kst-tutor verify` finds damage, and `kst-tutor replay` rebuilds the state"
        )


def explain(error: ValidationError) -> str:
    """One line that names each bad field and what is wrong with it."""
    problems = (
        (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, "))
        for problem in error.errors(include_url=False, include_input=False)[:10]
    )
    return "; ".join(f"{field}: {cause}" if field else cause for field, cause in problems)
