"""Statements on their way into the log: from HTTP, and from a platform's own topic."""
