"""Who may ask: whoever has a token or, where none is set, programs on this machine."""

import hmac
import socket
from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address

from aiohttp import web
from yarl import URL

from kst_core.errors import TutorError
from streams.settings import Settings
from streams.tokens import BadToken, Signer, as_bytes, secret_of
from streams.web.answers import problem
from streams.web.scope import OPERATOR, SCOPE, Scope, is_scoped

CHALLENGE = {"WWW-Authenticate": 'Bearer realm="kst-tutor"'}
_BASIC_CHALLENGE = {"WWW-Authenticate": 'Basic realm="kst-tutor"'}
# A browser remembers Basic credentials and adds them to any site's requests. So they hold only
# where platforms need them, which is where nothing can be read.
_BASIC_ROUTES = "/xapi/statements", "/caliper"


def check_exposure(settings: Settings) -> None:
    """Refuse an address that cannot be used, or that would open learners' data to a network."""
    host, port = settings.http_address
    if not 0 < port < 2**16:
        raise TutorError("KST_TUTOR_HTTP: the port must be between 1 and 65535")
    try:
        addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port)]
    except OSError, UnicodeError:
        raise TutorError(f"KST_TUTOR_HTTP: cannot resolve the host {host!r}") from None
    if not secret_of(settings) and not all(map(_is_loopback, addresses)):
        raise TutorError(
            f"KST_TUTOR_HTTP is {settings.http}, which other machines can reach. Set "
            "KST_TUTOR_TOKEN to a long random secret, or listen on 127.0.0.1"
        )


class Guard:
    def __init__(self, settings: Settings) -> None:
        self._secret, self._signer = secret_of(settings), Signer(settings)
        self._names = {"localhost", settings.http_address[0].lower()}

    def lacks_token(self, request: web.Request) -> bool:
        try:
            self._scope(request)
        except BadToken:
            return True
        return False

    def refuse(self, request: web.Request, public: bool) -> web.Response | None:
        """The answer for a request that may not pass. One that may is given its scope, unless its
        route is `public` and so needs no token."""
        if not self._secret and self._is_foreign(request):
            message = (
                "without KST_TUTOR_TOKEN, only programs on this machine and the dashboard are "
                "served, under the name localhost or a loopback address"
            )
            return problem(403, "foreign_origin", message)
        if public:
            return None
        try:
            request[SCOPE] = scope = self._scope(request)
        except BadToken as error:
            challenge = _BASIC_CHALLENGE if request.path in _BASIC_ROUTES else CHALLENGE
            return problem(401, "unauthorized", str(error), challenge)
        if scope.operator or request.match_info.http_exception:  # the latter has no route
            return None
        if not is_scoped(request.match_info.handler):
            return problem(
                403, "forbidden", "this route is the operator's: it needs KST_TUTOR_TOKEN"
            )
        if request.method not in ("GET", "HEAD") and not scope.write:
            return problem(403, "forbidden", "the token only reads; make one with --write")
        return None

    def _scope(self, request: web.Request) -> Scope:
        if not self._secret:
            return OPERATOR
        scheme, _, text = request.headers.get("Authorization", "").partition(" ")
        given = as_bytes(text) if scheme.lower() == "bearer" else b""
        if scheme.lower() == "basic" and request.path in _BASIC_ROUTES:
            if "Origin" in request.headers:
                raise BadToken("a page must send its token as `Authorization: Bearer <token>`")
            with suppress(ValueError):
                given = b64decode(as_bytes(text)).partition(b":")[2].strip()
        return OPERATOR if hmac.compare_digest(given, self._secret) else self._signer.verify(given)

    def _is_foreign(self, request: web.Request) -> bool:
        """Whether a browser sends this for another site's page. Pages cannot set these headers."""
        headers, host = request.headers, request.host
        try:
            name = URL(f"http://{host}").host or ""
        except ValueError:
            return True
        if name not in self._names and not _is_loopback(name):  # a name rebound to loopback
            return True
        if headers.get("Origin", f"http://{host}") != f"http://{host}":
            return True
        is_page = request.path in ("/", "/teacher")
        follows_link = is_page and headers.get("Sec-Fetch-Dest") == "document"
        return headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not follows_link


def _is_loopback(address: str) -> bool:
    try:
        return ip_address(address).is_loopback
    except ValueError:
        return False
