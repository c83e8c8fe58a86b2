"""Platforms post to running workers."""

import json
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import uuid4

import pytest
import tincan

from streams.ops.redrive import redrive
from streams.settings import Settings
from streams.tokens import Signer
from tests import statements as made
from tests.harness import eventually
from tests.ops.live import quiet
from tests.statements import MOODLE, envelope, graded, moodle, question, voiding
from tests.web.conftest import TOKEN, Site, connected, publish

CLASSES = {"classes": {"7a": [made.MOODLE_COURSE]}}


@pytest.fixture(scope="module")
def sign(shared, sites):
    publish(shared, made.course("lms", **CLASSES))
    return Signer(shared.settings.model_copy(update={"token": Settings(token=TOKEN).token})).sign


def basic(token):
    return {"Authorization": f"Basic {b64encode(f'moodle:{token}'.encode()).decode()}"}


def send(site, body, path="/xapi/statements", method="POST", headers=None):
    return site.ask(method, path, body if type(body) is bytes else json.dumps(body), headers)


def answered(site, who, expected, platform=MOODLE, course="lms"):
    """Wait until the learner's answers that count are these."""

    def items():
        events = site.learner(f"{platform}|{who}", course, "/history").json["events"]
        return [(e["item_id"], e["correct"]) for e in events if e["type"] == "response"]

    assert eventually(lambda: items() == expected, 30)


def logged(shared, who):
    return [own for own in shared.read("responses", 0) if who in json.dumps(own)]


def test_another_partys_client_posts_and_mastery_comes_out(shared, sites, sign, who):
    token = sign(learner_prefix=f"{MOODLE}|", write=True)
    store = tincan.RemoteLRS(endpoint=f"{sites[1].url}/xapi", username="lms", password=token)
    assert store.about().content.version == ["1.0.3"]

    def statement(*arguments, **more):
        return tincan.Statement.from_json(json.dumps(moodle(who, *arguments, **more)))

    first = store.save_statement(statement(0, True, 0))
    assert store.save_statement(statement(1, False, 1, id=str(uuid4()))).response.status == 204
    again = store.save_statements([statement(0, True, 0), statement(2, True, 2)])
    assert again.content[0].id == first.content.id != again.content[1].id
    answered(sites[0], who, [("q0", True), ("q1", False), ("q2", True)])
    mastery = {r["item_id"]: r["mastery"] for r in shared.read("mastery", 3) if who in str(r)}
    seen = 0.3 * 0.9 / (0.3 * 0.9 + 0.7 * 0.2)
    assert mastery["q0"] == mastery["q2"] == pytest.approx(seen + (1 - seen) * 0.15)
    assert who in sites[0].get("/v1/courses/lms/classes/7a").body.decode()


def test_namesakes_of_two_sites_stay_apart_and_the_rest_is_counted(site, sign, who):
    def passed_over():
        lines = site.get("/metrics").body.decode().splitlines()
        return sum(float(own.split()[1]) for own in lines if 'outcome="passed_over"' in own)

    before = passed_over()
    batch = [made.finished(who), moodle(who), moodle(who, 1, site=made.EDX), moodle(who, result={})]
    reply = send(site, batch)
    assert len(set(reply.json)) == 4 and reply.headers["X-Experience-API-Version"] == "1.0.3"
    answered(site, who, [("q0", True)])
    answered(site, who, [("q1", True)], made.EDX)
    assert passed_over() == before + 2


def test_caliper_takes_one_envelope_or_several(site, sign, who):
    first, second = (envelope(graded(who, question(n), n, 2, group="lms")) for n in (1, 2))
    assert send(site, first, "/caliper").status == 200
    assert send(site, [first, second], "/caliper").status == 200
    answered(site, who, [("q1", False), ("q2", True)], made.EDX)
    assert send(site, first["data"][0], "/caliper").status == 400
    assert send(site, first | {"dataVersion": "v9"}, "/caliper").status == 422


def test_anyone_may_void_a_statement_before_or_after_it_arrives(shared, sites, sign, who):
    ids, other = [str(uuid4()) for _ in range(4)], Site(sites[1].worker, TOKEN)
    late, early, together, merged = (moodle(who, 0, False, n, id=id) for n, id in enumerate(ids))
    send(sites[0], [late, moodle(who, 2, True, 9)])
    answered(sites[0], who, [("q0", False), ("q2", True)])
    assert send(other, [voiding(ids[0].upper()), voiding(ids[1])]).status == 200
    assert send(sites[0], [early, together, voiding(ids[2]), late]).status == 200
    answered(sites[0], who, [("q2", True)])

    join = {"type": "merge", "event_id": "m", "course_id": "lms", "from_learner": f"{MOODLE}|{who}"}
    assert sites[0].post(join | {"learner_id": f"{MOODLE}|{who}-2"}).status == 200
    send(sites[0], merged)
    answered(sites[0], f"{who}-2", [("q0", False), ("q2", True)])
    send(other, voiding(ids[3]))
    answered(sites[0], f"{who}-2", [("q2", True)])
    assert who not in json.dumps(shared.read("marks", 1))


def test_an_answer_to_an_unknown_item_is_redriven_unless_it_was_voided(shared, site, sign, who):
    theirs, voided = f"{MOODLE}/{who}", str(uuid4())
    batch = [moodle(who, 7, within=theirs), moodle(who, 7, False, 1, within=theirs, id=voided)]
    assert send(site, batch).status == 200
    eventually(lambda: sum(theirs in r["message"] for r in shared.read("rejected", 0)) == 2)
    send(site, voiding(voided))
    item = {"id": "seven", "skills": ["a"], "aliases": [question(7)]}
    publish(shared, made.course(who, items=[item], classes={"8b": [theirs]}))
    connected(shared, lambda system: redrive(system, False, quiet))
    answered(site, who, [("seven", True)], course=who)
    assert site.get(f"/v1/courses/{who}/classes").json["classes"][0]["class_id"] == "8b"


def test_an_erased_learners_statements_stay_out_of_the_log(shared, site, sign, who):
    erase = {"type": "erase", "event_id": "bye", "learner_id": f"{MOODLE}|{who}"}
    assert site.post(erase).status == 204
    assert send(site, [moodle(who), moodle(who, 9), moodle(who[::-1])]).status == 200
    answered(site, who[::-1], [("q0", True)])
    assert logged(shared, who) == [erase]


def test_a_token_posts_and_voids_only_within_its_scope(shared, sites, sign, who):
    def status(body, path="/xapi/statements", **scope):
        return send(sites[1], body, path, headers=basic(sign(**{"write": True} | scope))).status

    kept, coming = (moodle(who, n, minute=n, id=str(uuid4())) for n in (0, 1))
    assert status(kept, course_id="lms") == 200
    answered(sites[0], who, [("q0", True)])
    stranger = who[::-1]
    for scope in {"course_id": "c"}, {"learner_prefix": made.EDX}, {"class_id": "7b"}:
        assert status([moodle(stranger, site=made.EDX), moodle(who, 2)], **scope) == 403
        assert (
            status(envelope(graded(stranger, question(0)), sensor="x"), "/caliper", **scope) == 403
        )
        assert status(voiding(kept["id"]), **scope) == 403
        assert status(voiding(coming["id"]), **scope) == 200
    assert status(moodle(stranger), write=False) == status(moodle(stranger), class_id="7a") == 403
    assert status(coming, class_id="7a") == 200
    answered(sites[0], who, [("q0", True), ("q1", True)])
    assert logged(shared, stranger) == []

    assert send(sites[1], kept, headers=basic("wrong")).status == 401
    assert send(sites[1], kept, headers={"Authorization": "Basic é"}).status == 401
    assert (
        send(sites[1], kept, headers=basic(TOKEN) | {"Origin": "https://a.example"}).status == 401
    )
    assert sites[1].get("/v1/courses/lms/classes", basic(TOKEN)).status == 401


def test_a_forbidden_request_does_not_spoil_those_that_come_with_it(sites, sign, who):
    headers = basic(sign(learner_prefix=f"{MOODLE}|", write=True))
    batch = [moodle(who, 0, minute=n, site=MOODLE if n % 4 else made.EDX) for n in range(24)]
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(partial(send, sites[1], headers=headers), batch))
    assert [reply.status for reply in replies] == [403, 200, 200, 200] * 6
    answered(sites[0], who, [("q0", True)] * 18)
    answered(sites[0], who, [], made.EDX)


def test_a_bad_request_is_refused_whole(shared, site, sign, who):
    good, put = moodle(who), f"/xapi/statements?statementId={uuid4()}"
    cases = [
        (400, "number 2 of the array: actor", [good, good | {"actor": {"name": "Ada"}}]),
        (400, "`verb`", [good, {"actor": good["actor"], "object": good["object"]}]),
        (400, "timestamp", good | {"timestamp": "yesterday"}),
        (400, "UUID", good | {"id": "17"}),
        (400, "Invalid JSON", b"{"),
        (400, "nested", b"[" * 10**6),
        (400, "nested", b'{"a":' * 10**5, "/caliper"),
        (400, "statementId", good, "/xapi/statements", "PUT"),
        (400, "the same", good | {"id": str(uuid4())}, put, "PUT"),
        (400, "Version", good, put, "PUT", {"X-Experience-API-Version": "0.95"}),
        (413, "5,000", [{}] * 5001),
        (413, "5,000", envelope(*[{}] * 5001), "/caliper"),
        (413, "bytes", b" " * (8 * 2**20 + 1)),
    ]
    for status, words, *request in cases:
        reply = send(site, *request)
        assert reply.status == status and words in reply.json["message"], words
    assert logged(shared, who) == []

    parts = (
        f"--b\r\nContent-Type: application/json\r\n\r\n{json.dumps(good)}\r\n--b\r\n\r\nx\r\n--b--"
    )
    attached = {"Content-Type": 'multipart/mixed; boundary="b"'}
    assert send(site, parts.encode(), put, "PUT", attached).status == 204
    answered(site, who, [("q0", True)])
