"""Statements in the shapes that Moodle, Open edX and the Caliper specification give them."""

import json
from datetime import UTC, datetime, timedelta
from uuid import uuid4

MOODLE, EDX = "https://moodle.oak.example", "https://learn.elm.example"
MOODLE_COURSE = f"{MOODLE}/course/view.php?id=4"
QUIZ = f"{MOODLE}/mod/quiz/view.php?id=9"
RUN = "course-v1:Elm+Maths+2027"
PROBLEM = "block-v1:Elm+Maths+2027+type@problem+block@5f1c"
ADL = "http://adlnet.gov/expapi"
CALIPER = "http://purl.imsglobal.org/ctx/caliper/v1p2"


def at(minute):
    return (datetime(2026, 9, 1, tzinfo=UTC) + timedelta(minutes=minute)).isoformat()


def question(number):
    return f"{MOODLE}/question/question.php?cmid=9&id={number}"


def course(id="maths", **more):
    """Moodle's questions 0 to 2 are its items `q0` to `q2`."""
    items = [{"id": f"q{n}", "skills": [s], "aliases": [question(n)]} for n, s in enumerate("aab")]
    return {"id": id, "skills": [{"id": "a"}, {"id": "b"}], "items": items} | more


def activity(id, kind, name):
    return {"id": id, "definition": {"type": kind, "name": {"en": name}}, "objectType": "Activity"}


def moodle(user, number=0, right=True, minute=0, site=MOODLE, within=MOODLE_COURSE, **more):
    """It has no id, and another registration each time that it is sent."""
    parents = [
        activity(f"{MOODLE}/mod/quiz/attempt.php?attempt=5", f"{ADL}/activities/attempt", "Try 1"),
        activity(QUIZ, f"{ADL}/activities/assessment", "Adding fractions"),
        activity(f"{MOODLE}/course/section.php?id=2", "http://id.tincanapi.com/section", "Week 1"),
        activity(within, "https://w3id.org/xapi/cmi5/activitytype/course", "Maths 7a"),
    ]
    about = activity(question(number), f"{ADL}/activities/cmi.interaction", f"Sum {number}")
    return {
        "actor": {"name": "A Pupil", "account": {"homePage": site, "name": str(user)}},
        "verb": {"id": f"{ADL}/verbs/answered", "display": {"en": "Answered"}},
        "object": about,
        "timestamp": at(minute),
        "result": {"completion": True, "response": "3/4", "success": right},
        "context": {
            "language": "en",
            "registration": str(uuid4()),
            "contextActivities": {
                "parent": parents,
                "category": [activity(site, "http://id.tincanapi.com/activitytype/lms", "Oak")],
            },
            "extensions": {
                "http://lrs.learninglocker.net/define/extensions/info": {
                    "event_name": "\\mod_quiz\\event\\attempt_submitted",
                    "event_function": "\\src\\transformer\\events\\mod_quiz\\attempt_submitted",
                    "http://moodle.org": "4.5",
                }
            },
        },
    } | more


def finished(user):
    result = {"success": True, "score": {"raw": 5, "min": 0, "max": 10, "scaled": 0}}
    return moodle(user, verb={"id": f"{ADL}/verbs/completed"}, object={"id": QUIZ}, result=result)


def voiding(statement_id):
    return {
        "actor": {"mbox": "mailto:teacher@oak.example"},
        "verb": {"id": f"{ADL}/verbs/voided"},
        "object": {"objectType": "StatementRef", "id": statement_id},
    }


def edx_parts(user, *rights):
    """The statement about a whole problem, and then one about each part."""
    run = activity(f"{EDX}/course/{RUN}", f"{ADL}/activities/course", "Maths")
    whole = {"objectType": "GroupActivity", "id": f"{EDX}/xblock/{PROBLEM}"}

    def evaluated(about, result, **around):
        return {
            "id": str(uuid4()),
            "actor": {"objectType": "Agent", "account": {"homePage": EDX, "name": user}},
            "verb": {"id": "https://w3id.org/xapi/acrossx/verbs/evaluated"},
            "object": about,
            "result": result,
            "timestamp": at(0),
            "context": {"contextActivities": around},
        }

    score = {"raw": sum(rights), "min": 0, "max": len(rights)}
    return [
        evaluated(whole, {"success": all(rights), "score": score}, parent=[run]),
        *(
            evaluated({"id": f"{whole['id']}_{n}_1"}, {"success": r}, parent=[whole], grouping=run)
            for n, r in enumerate(rights, 2)
        ),
    ]


def tracked(user, *rights, attempts=1):
    """A server's `problem_check`, as the log file has it."""
    marks = {
        f"5f1c_{n}_1": {"correctness": "correct" if right else "incorrect"}
        for n, right in enumerate(rights, 2)
    }
    return {
        "username": user,
        "host": "learn.elm.example",
        "event_source": "server",
        "event_type": "problem_check",
        "time": at(attempts),
        "context": {"course_id": RUN, "user_id": 3, "module": {"display_name": "Halves"}},
        "event": {
            "problem_id": PROBLEM,
            "correct_map": marks,
            "grade": sum(rights),
            "max_grade": len(rights),
            "success": "correct" if all(rights) else "incorrect",
            "attempts": attempts,
        },
    }


def on_the_bus(event):
    context = event["context"] | {key: event[key] for key in ("username", "host", "event_source")}
    held = {"data": json.dumps(event["event"]), "context": json.dumps(context)}
    return {"tracking_log": {"name": event["event_type"], "timestamp": event["time"], **held}}


def graded(learner, item, points=2, most=2, **more):
    """The specification's GradeEvent, whose actor is the marker."""
    return {
        "@context": CALIPER,
        "id": uuid4().urn,
        "type": "GradeEvent",
        "actor": {"id": f"{EDX}/autograder", "type": "SoftwareApplication"},
        "action": "Graded",
        "object": {
            "id": f"{EDX}/attempts/1",
            "type": "Attempt",
            "assignee": {"id": learner, "type": "Person"},
            "assignable": {"id": item, "type": "AssessmentItem"},
            "count": 1,
        },
        "generated": {"id": "_:s", "type": "Score", "scoreGiven": points, "maxScore": most},
        "eventTime": at(0),
    } | more


def envelope(*events, sensor=EDX):
    return {"sensor": sensor, "sendTime": at(1), "dataVersion": CALIPER, "data": list(events)}
