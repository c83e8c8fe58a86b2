"""The worker's log."""

import logging


def configure_logging() -> None:
    logging.basicConfig(level=logging.INFO)
