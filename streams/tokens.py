"""Tokens for one course, class or school: JSON Web Tokens that are signed with the secret."""

import hashlib
import math
import time
from functools import cached_property
from typing import TYPE_CHECKING

import jwt

from kst_core import limits
from kst_core.durations import DAY
from kst_core.errors import TutorError
from streams.settings import Settings

if TYPE_CHECKING:
    from streams.web.scope import Scope

DEFAULT_DAYS = 30.0

_MOST_DAYS = 3660
_MOST_BYTES = 8000  # what servers and proxies take in one header
_ALGORITHM = "HS256"
_CLAIMS = {"course": "course_id", "class": "class_id", "learner_prefix": "learner_prefix"}


class BadToken(TutorError):
    """It has expired, or this deployment did not sign it."""


def as_bytes(token: str) -> bytes:
    """A token read from a file often ends in a newline, which no header can carry."""
    return token.strip().encode(errors="surrogateescape")


def secret_of(settings: Settings) -> bytes:
    return as_bytes(settings.token.get_secret_value()) if settings.token else b""


class Signer:
    """Its tokens hold only under the same secret and the same prefix."""

    def __init__(self, settings: Settings) -> None:
        self._secret, self._prefix = secret_of(settings), settings.prefix

    @cached_property
    def _key(self) -> jwt.Key:
        """Whoever has a token can try guesses of the secret against it, so each is made slow."""
        if not self._secret:
            raise TutorError("set KST_TUTOR_TOKEN to the workers' secret, which signs the token")
        salt = f"kst-tutor token {self._prefix}".encode()
        derived = hashlib.scrypt(self._secret, salt=salt, n=2**14, r=8, p=1, dklen=32)
        return jwt.Key.load(derived.hex(), _ALGORITHM)

    def sign(
        self,
        *,
        course_id: str | None = None,
        class_id: str | None = None,
        learner_prefix: str | None = None,
        write: bool = False,
        days: float = DEFAULT_DAYS,
    ) -> str:
        named = zip(_CLAIMS, (course_id, class_id, learner_prefix), strict=True)
        claims = {claim: text for claim, text in named if text is not None}
        for claim, text in claims.items():  # an unset shell variable must not open everything
            if (
                not 0 < len(text) <= limits.ID_LENGTH
                or text != text.encode(errors="replace").decode()
            ):
                what = claim.replace("_", " ")
                raise TutorError(f"the {what} must be 1 to {limits.ID_LENGTH} characters of UTF-8")
        if not 0 < days <= _MOST_DAYS:
            raise TutorError(f"a token must expire after more than 0 and at most {_MOST_DAYS} days")
        expiry = math.ceil(time.time() + days * DAY)
        token = jwt.encode({**claims, "write": write, "exp": expiry}, self._key, _ALGORITHM)
        if len(token) > _MOST_BYTES:
            raise TutorError("these ids make a token that is too long for an HTTP header")
        return token

    def verify(self, token: bytes) -> Scope:
        from streams.web.scope import Scope  # it brings the server, which signing can do without

        try:
            claims = jwt.decode(token, self._key, [_ALGORITHM], options={"require": ["exp"]})
        except jwt.ExpiredSignatureError:
            raise BadToken("the token has expired; `kst-tutor token` makes a new one") from None
        except jwt.InvalidTokenError:
            message = "send the header `Authorization: Bearer <token>` with a valid token"
            raise BadToken(message) from None
        named = {field: claims[claim] for claim, field in _CLAIMS.items() if claim in claims}
        return Scope(**named, write=claims.get("write") is True)
