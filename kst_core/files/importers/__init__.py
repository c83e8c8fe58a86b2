"""Courses from the files of other tools."""
