import networkx as nx
from hypothesis import given, settings
from hypothesis import strategies as st

from kst_core.course import Course
from streams.web import graph
from streams.web.graph import lay_out

pairs = st.sets(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=20)


def course_of(edges):
    skills = [{"id": n, "requires": [a for a, b in edges if b == n]} for n in range(10)]
    return Course(id="c", skills=skills)


@settings(max_examples=60)
@given(pairs, st.booleans())
def test_no_two_skills_share_a_place_even_with_cycles(edges, tidy):
    drawing = lay_out(course_of(edges), tidy)
    assert len(set(drawing["places"])) == 10
    assert {edge[:2] for edge in drawing["edges"]} == {(a, b) for a, b in edges if a != b}


@settings(max_examples=60)
@given(pairs, st.booleans())
def test_prerequisites_stand_to_the_left(edges, tidy):
    edges = {(a, b) for a, b in edges if a < b}
    places = lay_out(course_of(edges), tidy)["places"]
    assert all(places[a][0] < places[b][0] for a, b in edges)


@settings(max_examples=30)
@given(pairs)
def test_listed_states_are_drawn_as_the_order_that_they_imply(edges):
    order = nx.DiGraph([(a, b) for a, b in edges if a < b])
    order.add_nodes_from(range(10))
    states = [[], *([skill, *nx.ancestors(order, skill)] for skill in order)]
    course = Course(id="c", skills=[{"id": n} for n in range(10)], states=states)
    drawn = {edge[:2] for edge in lay_out(course)["edges"]}
    assert drawn == set(nx.transitive_reduction(order).edges)


def test_one_of_several_ways_is_marked_optional():
    last = {"id": "d", "requires": ["a"], "requires_any": [["b"], ["c"]]}
    course = Course(id="c", skills=[*({"id": skill} for skill in "abc"), last])
    assert lay_out(course)["edges"] == [(0, 3, False), (1, 3, True), (2, 3, True)]


async def test_a_layout_that_takes_too_long_gives_way_to_plain_layers(monkeypatch):
    monkeypatch.setattr(graph, "_TIDY_SECONDS", 0.01)
    course = course_of({(0, 1), (0, 2), (2, 3)})
    drawing = await graph.draw(course)
    assert list(map(tuple, drawing["places"])) == lay_out(course, tidy=False)["places"]
