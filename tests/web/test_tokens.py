"""Two schools share a course and a class's id. No token gets at what is not its own."""

import json
import re
import time
from itertools import count, product
from types import SimpleNamespace
from urllib.parse import quote, urlencode

import jwt
import pytest

from kst_core.errors import TutorError
from streams.settings import Settings
from streams.tokens import Signer
from streams.web.scope import is_scoped
from streams.web.server import application
from tests.harness import command
from tests.web.conftest import COURSE, TOKEN, Site, connected, event, publish

PUPILS = {
    ("maths", "7a"): ["oak/annabel", "elm/eleanor"],
    ("maths", "class-7b"): ["oak/benedict"],
    ("maths", "class-elm"): ["elm/frederick"],
    ("greek", "7a"): ["oak/gwendolyn"],
    ("greek", "class-gk"): ["oak/annabel", "elm/horatio"],
}
PUBLIC = {"/", "/teacher", "/static/{name}", "/health", "/ready", "/metrics", "/xapi/about"}
SERIALS = count(1000)


@pytest.fixture(scope="module")
def school(shared, sites):
    """`school()` asks as the operator, and with arguments as the token that they make."""
    signer = Signer(shared.settings.model_copy(update={"token": Settings(token=TOKEN).token}))
    for course in "maths", "greek":
        publish(shared, COURSE | {"id": course})
    events = [
        each
        for (course, name), pupils in PUPILS.items()
        for pupil in pupils
        for each in (enrol(pupil, name, course_id=course), does(pupil, course_id=course))
    ]
    events.append(does("elm/frederick", type="merge", from_learner="oak/moved"))
    assert set(statuses(sites[1], *events)) == {200}
    return lambda **scope: Site(sites[1].worker, signer.sign(**scope) if scope else TOKEN)


def does(learner, **fields):
    return event(learner, next(SERIALS), **{"course_id": "maths"} | fields)


def enrol(learner, *classes, **fields):
    return does(learner, type="start", classes=classes, **fields)


def statuses(site, *events):
    return [reply["status"] for reply in site.post(events).json]


@pytest.fixture(scope="module")
def routes(shared):
    """Those of the worker's own router."""

    async def listed(system):
        async with application(SimpleNamespace(system=system, observers=[])) as app:
            return [(r.method, r.resource.canonical, r.handler) for r in app.router.routes()]

    return connected(shared, listed)


@pytest.mark.parametrize(
    "scope",
    [
        {"course_id": "maths", "class_id": "7a"},
        {"course_id": "maths", "class_id": "7a", "learner_prefix": "oak/"},
        {"class_id": "7a"},
        {"course_id": "maths"},
        {"learner_prefix": "oak/"},
    ],
    ids=lambda scope: ",".join(scope.values()),
)
def test_no_route_gives_a_token_anything_that_is_not_its_own(school, routes, scope):
    site, prefix = school(**scope, write=True), scope.get("learner_prefix", "")
    everyone = {(course, name, pupil) for (course, name), own in PUPILS.items() for pupil in own}
    own = {
        (course, name, pupil)
        for course, name, pupil in everyone
        if scope.get("course_id", course) == course
        and scope.get("class_id", name) == name
        and pupil.startswith(prefix)
    }
    foreign = {name for row in everyone for name in row} - {name for row in own for name in row}
    asked = [*sorted(everyone), ("maths", "class-elm", "oak/moved")]
    served, named = set(), set()
    cases = product(routes, asked, ("class", "no class"))  # without one, some routes give everyone
    for (method, route, handler), (course, name, pupil), parameter in cases:
        if method == "HEAD" or route in PUBLIC or (parameter != "class" and "{" in route):
            continue
        ids = {"course": course, parameter: name, "learner": pupil, "text": "/"}
        path = re.sub(r"{(\w+)}", lambda found, ids=ids: quote(ids[found[1]], ""), route)
        body = json.dumps(does(pupil, course_id=course)) if method != "GET" else None
        answer = site.ask(method, f"{path}?{urlencode(ids)}", body)
        where = method, route, ids
        assert answer.status < 500 and (is_scoped(handler) or answer.status == 403), where
        assert answer.status != 422 or parameter != "class", f"{route} needs a parameter in `ids`"
        assert not [n for n in foreign - {course, name} if n.encode() in answer.body], where
        if course != scope.get("course_id", course) and route.startswith("/v1/"):
            assert answer.status in (403, 422), where
        allowed = {p for c, _, p in own if c == course}
        named |= (shown := {p for _, _, p in everyone if p.encode() in answer.body})
        assert shown <= allowed, where
        served |= {route} if answer.status == 200 else set()
    assert named == {pupil for _, _, pupil in own}
    assert served >= {r for _, r, _ in routes if r.startswith("/v1/") and "report" not in r}


def test_the_routes_that_need_no_token_hold_nothing_of_any_learner(school, routes):
    names = {name for (_, own), pupils in PUPILS.items() for name in (*pupils, f'"{own}"')}
    query = urlencode({"course": "maths", "class": "7a", "learner": "oak/annabel"})
    for method, route, _ in routes:
        answer = school().ask(method, f"{route.replace('{name}', 'main.js')}?{query}", headers={})
        assert route in PUBLIC or answer.status == 401, route
        assert not [name for name in names if name.encode() in answer.body], route


def test_what_covers_all_learners_needs_a_token_for_all_of_them(school):
    def report(**scope):
        return school(**scope).get("/v1/courses/maths/report").json["reason"]

    assert report(course_id="maths") == "no_report"
    assert {report(class_id="7a"), report(learner_prefix="oak/"), report(course_id="c")} == {
        "forbidden"
    }
    assert school(write=True).get("/dashboard/rejects").status == 403


def test_a_school_counts_only_its_own_in_a_class_that_shares_an_id(school):
    site = school(learner_prefix="elm/")
    assert site.get("/v1/courses/maths/classes").json["classes"] == [
        {"class_id": "7a", "learners": 1},
        {"class_id": "class-elm", "learners": 1},
    ]
    assert sum(site.get("/v1/courses/maths/classes/7a").json["skills"]["a"].values()) == 1


def test_a_refusal_does_not_tell_whether_a_foreign_learner_exists(school):
    assert statuses(school(), does("oak/erased", type="erase")) == [204]
    site = school(course_id="maths", class_id="7a", write=True)
    answers = {
        tuple(
            (answer.status, answer.body)
            for answer in (
                site.learner(learner, "maths"),
                site.post(does(learner)),
                site.post(enrol(learner, "7a")),
                site.post(does("oak/annabel", type="merge", from_learner=learner)),
            )
        )
        for learner in ("oak/benedict", "oak/nobody", "oak/erased", "oak/moved")
    }
    [same] = answers
    assert {status for status, _ in same} == {403}


def test_a_classs_token_enrols_new_pupils_and_changes_no_other_class(school, who):
    new, other, both, moved = (f"{who}/{name}" for name in ("new", "other", "both", "moved"))
    admin, site = school(), school(course_id="c", class_id=who, learner_prefix=who, write=True)

    def here(*events):
        return [each | {"course_id": "c"} for each in events]

    move, elsewhere = enrol(moved, who), f"{who}-b"
    start = enrol(other, elsewhere), enrol(both, who, elsewhere), enrol(moved, elsewhere), move
    assert set(statuses(admin, *here(*start))) == {200}
    answered = does(new)
    allowed = [
        enrol(new, who),
        answered,
        does(new, type="void", target=answered["event_id"]),
        enrol(both, elsewhere, who),
        does(both, type="reset"),
        does(both, type="refold"),
        enrol(f"{new}-twice", who),
        does(new, type="merge", from_learner=f"{new}-twice"),
    ]
    refused = [
        does(f"{who}/unenrolled"),
        enrol("not-of-this-school", who),
        enrol(other, who),
        enrol(f"{who}/newer", who, elsewhere),
        enrol(new, who, elsewhere),
        enrol(new, elsewhere),
        enrol(both, who),
        does(moved, type="void", target=move["event_id"]),
        does(new, type="merge", from_learner=other),
        does(other, type="merge", from_learner=new),
        does(new, type="merge", from_learner=both),
        does(new, type="erase"),
        does(other, type="refold"),
    ]
    leaving = enrol(moved), does(moved)
    expected = [200] * len(allowed) + [403] * len(refused) + [200, 403]
    assert statuses(site, *here(*allowed, *refused, *leaving)) == expected
    for name, members in (who, [both, new]), (elsewhere, [both, other]):
        read = admin.get(f"/v1/courses/c/classes/{name}").json
        assert [own["learner_id"] for own in read["learners"]] == members


def test_a_schools_token_reaches_no_other_school_through_a_merge(school, who):
    site = school(learner_prefix="oak/", write=True)
    refused = [
        does("oak/moved"),
        does("oak/moved", type="erase"),
        does("oak/annabel", type="merge", from_learner="elm/eleanor"),
        does("oak/annabel", type="merge", from_learner="oak/moved"),
        does("elm/eleanor", type="erase"),
    ]
    assert statuses(site, *refused) == [403] * len(refused)
    erase = does(f"oak/{who}", type="erase")
    assert school(course_id="maths", write=True).post(erase).status == 403
    assert school(learner_prefix="oak/").post(erase).status == 403
    assert statuses(site, does(f"oak/{who}"), erase) == [200, 204]
    assert school().learner("elm/frederick", "maths").status == 200


def test_a_token_that_is_expired_forged_or_another_deployments_is_not_accepted(shared, school):
    def status(token):
        return school().get("/v1/classes?course=maths", {"Authorization": f"Bearer {token}"}).status

    env = {"KST_TUTOR_PREFIX": shared.prefix, "KST_TUTOR_TOKEN": TOKEN}
    good = command("token", "--course", "maths", env=env).stdout.strip()
    claims = jwt.decode(good, options={"verify_signature": False})
    assert status(good) == 200
    assert claims["exp"] == pytest.approx(time.time() + 30 * 86_400, abs=3600)

    signer = Signer(Settings(prefix=shared.prefix, token=TOKEN))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: 1e9)
        expired = signer.sign()
    widened = ".".join([*signer.sign().split(".")[:2], good.split(".")[2]])
    bad = [
        expired,
        widened,
        jwt.encode(claims, None, "none"),
        Signer(Settings(prefix="another", token=TOKEN)).sign(),
        Signer(Settings(prefix=shared.prefix, token="another")).sign(),
    ]
    assert list(map(status, bad)) == [401] * len(bad)


@pytest.mark.parametrize(
    "scope",
    [
        {"learner_prefix": ""},
        {"class_id": ""},
        {"course_id": "\udcff"},
        {"days": 0},
        {"days": 1e99},
    ],
)
def test_a_token_is_not_made_from_an_empty_name_or_for_ever(scope):
    with pytest.raises(TutorError):
        Signer(Settings(token=TOKEN)).sign(**scope)


def test_a_token_needs_the_secret():
    with pytest.raises(TutorError, match="KST_TUTOR_TOKEN"):
        Signer(Settings(token=None)).sign()
