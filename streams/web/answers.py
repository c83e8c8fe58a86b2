"""Answers as JSON, and failures as answers."""

from typing import TypedDict

from aiohttp import web
from aiohttp.typedefs import Handler

from kst_core.events import Rejection
from kst_core.records import encode
from streams.reads import ClassTooLarge, Rebuilding, UnknownCourse
from streams.system import OUTAGES

RETRY = {"Retry-After": "1"}
ERASED = "this learner was erased; a returning person needs a new id"


class Problem(TypedDict):
    """Why there is no result. `reason` is for programs; `message` names the field at fault."""

    reason: str
    message: str


class Refusal(Exception):
    """Ends a request with a `Problem`."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        self.status = status
        self.reason = reason
        self.message = message


def answer(body: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    line = encode(body) + b"\n"  # or curl would leave the shell's prompt in mid-line
    return web.Response(body=line, status=status, headers=headers, content_type="application/json")


def problem(
    status: int, reason: str, message: str, headers: dict[str, str] | None = None
) -> web.Response:
    return answer(Problem(reason=reason, message=message), status, headers)


@web.middleware
async def explain_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        return problem(refusal.status, refusal.reason, refusal.message)
    except Rejection as rejection:
        return problem(422, rejection.reason, str(rejection))
    except UnknownCourse as error:
        return problem(404, "unknown_course", str(error))
    except ClassTooLarge as error:
        return problem(422, "too_large", f"class: {error}")
    except Rebuilding as error:
        return problem(503, "rebuilding", str(error), RETRY)
    except OUTAGES:
        message = "Kafka or Redis did not answer; send the same request again"
        return problem(503, "unavailable", message, RETRY)
    except web.HTTPRequestEntityTooLarge:
        return problem(413, "too_large", f"a body may have at most {request.client_max_size} bytes")
    except web.RequestPayloadError:
        return problem(400, "bad_request", "the body does not match its Content-Encoding or length")
    except web.HTTPMethodNotAllowed as error:
        allowed = error.headers["Allow"]
        return problem(405, "wrong_method", f"this route takes {allowed}", {"Allow": allowed})
    except web.HTTPNotFound:
        message = "no such route (see /openapi.json); write a slash inside an id as %2F"
        return problem(404, "unknown_route", message)
