"""The periodic refit."""

from streams.system import System


class Refitter:
    def __init__(self, system: System) -> None:
        self.system = system

    async def tick(self) -> None:
        """Called every second on every worker."""
