"""An event that names its item and course by aliases does just what one with their ids does."""

import pytest

from kst_core.course import Course
from kst_core.errors import TutorError
from kst_core.events import Event
from kst_core.files.logs import read_log
from kst_core.tutor import Tutor
from streams.ops.corrections import void_item
from streams.ops.learners import show
from streams.ops.overlap import sent_before
from streams.ops.redrive import redrive
from tests.ops.live import quiet

SITE = "https://lms.example/"
COURSE = {
    "id": "c",
    "aliases": [f"{SITE}course"],
    "skills": [{"id": "a"}, {"id": "b"}, {"id": "c"}],
    "items": [{"id": name, "skills": [name], "aliases": [SITE + name]} for name in "abc"],
}


def answers(learner, aliased, numbers=range(6)):
    return [
        {
            "event_id": str(n),
            "learner_id": learner,
            "course_id": f"{SITE}course" if aliased(n) else "c",
            "item_id": (SITE if aliased(n) else "") + "ab"[n % 2],
            "correct": n % 3 > 0,
        }
        for n in numbers
    ]


def test_the_library_gives_the_same_records():
    plain, aliased = (
        Tutor(Course(**COURSE)).apply(Event(**e) for e in answers("ada", chosen))
        for chosen in (lambda n: False, lambda n: n % 3)
    )
    assert plain == aliased and len(plain) > 6


@pytest.mark.parametrize(
    "change",
    [{"aliases": ["c"]}, {"items": [*COURSE["items"], {"id": f"{SITE}a", "skills": ["a"]}]}],
)
def test_a_name_stands_for_one_thing(change):
    with pytest.raises(ValueError, match="under id or aliases"):
        Course(**COURSE | change)


async def test_the_stream_rejects_an_alias_until_the_course_has_it(live):
    async def of(learner):
        [view] = await show(live.system, learner, "c")
        return view["seq"], {name: skill["mastery"] for name, skill in view["skills"].items()}

    await live.send(answers("ada", lambda n: n > 1, range(3)))
    await live.publish(COURSE)
    await live.apply(answers("ben", lambda n: False))
    assert (await of("ada"))[0] == 2
    assert (await redrive(live.system, False, quiet)).sent == 1
    await live.apply()
    await live.apply(answers("ada", lambda n: True, range(5)))
    await live.apply(answers("ada", lambda n: True, [5]))
    assert await of("ada") == await of("ben")

    await live.send(answers("cleo", lambda n: True))
    assert await void_item(live.system, f"{SITE}course", f"{SITE}a") == 3
    await live.apply()
    assert await of("cleo") == await of("ben")
    assert (await live.replay()).match

    with pytest.raises(TutorError, match="names the course 'c' already"):
        await live.publish(COURSE | {"id": "other"})


async def test_a_longer_export_finds_answers_that_wait_in_the_log_under_an_alias(live, tmp_path):
    await live.publish(COURSE)
    await live.send(answers("ada", lambda n: True, range(2)))
    (file := tmp_path / "log.csv").write_text(
        "learner_id,item_id,correct\nada,a,0\nada,b,1\nada,a,1\n"
    )
    version = live.system.catalog.versions.latest["c"]
    assert await sent_before(live.system, read_log(file), version, longer_export=True) == {0, 1}
