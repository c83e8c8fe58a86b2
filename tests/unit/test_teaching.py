from kst_core.course import Course
from kst_core.events import Event
from kst_core.simulate.learners import Population, Traits
from kst_core.tutor import Tutor
from tests.benchmarks import teaching


def test_the_baselines_stop_where_the_engine_says_mastered(data):
    marble = teaching.Marble()
    population, skill = Population(marble.course), marble.skills[0]
    for name in map(str, range(20)):
        asked, _ = teaching.in_order(marble, population.learner(name), [0], [0])
        twin, tutor = population.learner(name), Tutor(Course(id="c", skills=[{"id": skill}]))
        results = [twin.answer(f"{skill}/{n % teaching.ITEMS}") for n in range(1, asked + 1)]
        records = tutor.apply(Event(str(n), name, "c", skill, r) for n, r in enumerate(results))
        mastered = [record["mastered"] for record in records if record["type"] == "mastery"]
        assert mastered == [False] * (asked - 1) + [True]


def test_a_topic_of_their_year_takes_learners_half_the_questions_of_curriculum_order(data):
    goal, _ = teaching.GOALS["a topic of their year"]
    policies = {"tutor": teaching.tutor, "in order": teaching.in_order}
    ours, theirs = teaching.compare(teaching.Marble(), Traits(), (goal, 60), 1, policies).values()
    assert ours[0] < theirs[0] / 2
    assert ours[1] < 0.015
