"""Course and parameter files."""

from pathlib import Path

import yaml
from pydantic import ValidationError

from kst_core.course import Course
from kst_core.errors import TutorError, explain
from kst_core.parameters import Parameters


def read_course(path: Path) -> Course:
    try:
        return Course.model_validate(yaml.load(path.read_bytes(), yaml.CBaseLoader))
    except ValidationError as error:
        raise TutorError(f"{path}: {explain(error)}") from None


def read_parameters(path: Path) -> Parameters:
    try:
        return Parameters.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise TutorError(f"{path}: {explain(error)}") from None
