"""Courses from the files of other tools. Start at `combine.import_course`."""

from enum import StrEnum


class Format(StrEnum):
    """In the order in which files are combined: the skills, their structure, and then items."""

    NAMES = "names"
    OATUTOR = "oatutor"
    PREREQUISITES = "prerequisites"
    STATES = "states"
    BASIS = "basis"
    RELATION = "relation"
    KNOWLEDGESPACES = "knowledgespaces"
    SKILL_MAP = "skill-map"
    LOG = "log"
    STATEMENTS = "statements"
