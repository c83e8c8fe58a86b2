"""What KST_TUTOR_REDIS names, and which other nodes of a cluster were there last time."""

import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote, urlsplit

import orjson
from platformdirs import user_cache_path
from redis.asyncio.connection import parse_url

from kst_core.errors import TutorError

Node = tuple[str, int]

_URL = re.compile(
    r"(?P<scheme>rediss?)(?P<sentinel>\+sentinel)?://(?P<user>[^/?#]*@)?(?P<nodes>[^/?#]*)"
    r"(?(sentinel)/(?P<service>[^/?#]+))(?P<rest>.*)",
    re.IGNORECASE,
)


class Address(NamedTuple):
    """A Redis URL, which may list several nodes, or Sentinels and the name that they know.

    Attributes:
        nodes: none for a Unix socket.
        options: the rest of the URL, as redis-py's connections take it.
    """

    nodes: list[Node]
    service: str | None
    options: dict[str, Any]

    @classmethod
    def parse(cls, url: str) -> Self:
        try:
            if not (parts := _URL.fullmatch(url)):
                return cls([], None, dict(parse_url(url)))
            port = 26379 if parts["sentinel"] else 6379
            places = [urlsplit(f"//{node.strip()}") for node in parts["nodes"].split(",")]
            nodes = [(unquote(p.hostname or "localhost"), p.port or port) for p in places]
            options = dict(parse_url(f"{parts['scheme']}://{parts['user'] or ''}{parts['rest']}"))
        except ValueError:  # its message could quote a password
            raise TutorError(
                "KST_TUTOR_REDIS must be a URL such as redis://HOST:PORT[,HOST:PORT]/0 or "
                "redis+sentinel://HOST:PORT[,HOST:PORT]/NAME, with rediss for TLS"
            ) from None
        return cls(nodes, parts["service"] and unquote(parts["service"]), options)

    def remember(self, members: dict[str, Node]) -> None:
        """Note a cluster's nodes by id, where there is a cache folder to write to."""
        if members != self.remembered():
            with suppress(OSError):
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._file.write_bytes(orjson.dumps(members))

    def remembered(self) -> dict[str, Node]:
        try:
            members = orjson.loads(self._file.read_bytes())
        except OSError, ValueError:
            return {}
        return {name: (host, port) for name, (host, port) in members.items()}

    @property
    def _file(self) -> Path:
        name = sha256(orjson.dumps(sorted(self.nodes))).hexdigest()[:32]
        return user_cache_path("kst-tutor") / "redis-clusters" / name
