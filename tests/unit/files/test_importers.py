import json
from itertools import combinations

import knowledgespaces.io as peer
import pytest
from hypothesis import given
from hypothesis import strategies as st
from knowledgespaces.derivation.skill_map import SkillMap
from knowledgespaces.structures import KnowledgeStructure, SurmiseFunction, SurmiseRelation

from kst_core.errors import TutorError
from kst_core.events import Event
from kst_core.files.importers.combine import import_course
from kst_core.files.importers.draft import Draft
from kst_core.files.importers.spaces import add_basis
from kst_core.tutor import Tutor

SPACE = {"", "a", "b", "ab", "abc"}  # c needs both a and b


def states(course):
    """By brute force, each as its skills' ids in one string."""
    if course.states:
        return {"".join(sorted(state)) for state in course.states}
    ways = {skill.id: skill.clauses for skill in course.skills}
    subsets = (set(s) for n in range(len(ways) + 1) for s in combinations(ways, n))
    allowed = (s for s in subsets if all(any(way <= s for way in ways[skill]) for skill in s))
    return {"".join(sorted(state)) for state in allowed}


def test_a_messy_graph_imports_with_warnings(write):
    course, _, warnings = import_course([write("prerequisite,item\nx,y\ny,x\ny,z\ny,z\nw,w\n")])
    assert states(course) == {"", "xy", "xyz", "w", "wxy", "wxyz"}
    assert warnings == [
        "repeated edges were dropped: 'y' -> 'z'",
        "self-loops were dropped: 'w' -> 'w'",
        "these skills require each other, so they are learned together: 'x', 'y'",
    ]


def test_edges_names_and_items_combine_and_dangling_edges_are_reported(write):
    edges = write("Skill;Requires\nb;a\nb;gone\n", "maths.csv")
    names = write("id,name\na,Adding\nb,\nc,Alone\n", "names.csv")
    items = write("item,skill\nq,a\nq,b\nr,c\n", "bank.csv")
    course, _, [warning] = import_course([edges, names, items])
    assert (course.id, course.skills[0].name, course.skills[1].requires) == (
        "maths",
        "Adding",
        ("a",),
    )
    assert [(item.id, item.skills) for item in course.items] == [("q", ("a", "b")), ("r", ("c",))]
    assert "dangling" in warning and "'gone' -> 'b'" in warning


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.csv", "a,b,c\n0,0,0\n1,0,0\n0,1,0\n1,1,0\n1,1,1\n"),
        ("x.csv", "0,0,0\n1,0,0\n0,1,0\n1,1,0\n1,1,1\n"),
        ("x.csv", '"";"a";"b";"c"\n"1";0;0;0\n"2";1;0;0\n"3";0;1;0\n"4";1;1;0\n"5";1;1;1\n'),
        ("x.csv", 'skill,prerequisites\na,\nb,\nc,"a, b"\n'),
        ("x", "000\n100\n010\n110\n111\n"),
        ("x", "3\n5\n000\n100\n010\n110\n111\n"),
        ("x", "#SRBT v2.0 structure ASCII\r\n3\r\n5\r\n# a comment\r\n000\n100\n010\n110\n111"),
        ("x", "#SRBT v2.0 basis\n3\n3\n100\n010\n111\n"),
        ("x", "#SRBT v2.0 relation\n3\n101\n011\n001\n"),
        ("x.csv", "a,b,c\n1,0,0\n0,1,0\n2,2,1\n"),
        ("x.csv", ",a,b,c\nb,0,0,1\na,0,0,1\nc,0,0,0\n"),
        ("my_relation.txt", "1 0 1\n0 1 1\n0 0 1\n"),
        ("my_basis.kst", "3\n3\n100\n010\n111\n"),
    ],
)
def test_every_format_gives_the_same_space(write, name, text):
    assert states(import_course([write(text, name)]).course) == SPACE


def test_a_matrix_with_several_readings_needs_a_format(write):
    path = write("a,b\n1,1\n0,1\n", "x.csv")
    with pytest.raises(TutorError, match="--format relation or --format basis"):
        import_course([path])
    assert states(import_course([path], ["relation"]).course) == {"", "a", "ab"}
    assert states(import_course([path], ["basis"]).course) == {"", "b", "ab"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3\n5\n000\n111\n", "announces 5 rows but has 2"),
        ("000\n10\n111\n", "line 2 has 2 cells instead of 3"),
        ("a,b,c\n0,0,0\n1,7,0\n", "line 3, column 'b': '7' is not 0 or 1"),
        ("x,y\ny,z\n", "cannot tell which way the edges point"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(write, text, message):
    with pytest.raises(TutorError, match=message):
        import_course([write(text)])


@given(st.lists(st.frozensets(st.sampled_from("abcdef"), min_size=1), min_size=1, max_size=7))
def test_a_basis_gives_exactly_its_unions(basis):
    unions = {frozenset()}
    for row in basis:
        unions |= {state | row for state in unions}
    add_basis(draft := Draft(settings={"id": "c"}), list("abcdef"), basis)
    assert states(draft.course()) == {"".join(sorted(state)) for state in unions}


def test_what_knowledgespaces_writes_is_read(tmp_path):
    structure = KnowledgeStructure("abc", map(frozenset, SPACE))
    relation = SurmiseRelation("abc", [("a", "c"), ("b", "c")])
    function = SurmiseFunction("abc", {"a": [{"a"}], "b": [{"b"}], "c": [set("abc")]})
    skill_map = SkillMap(["q", "r"], ["a", "b"], {"q": {"a"}, "r": {"a", "b"}})
    path = tmp_path / "saved"
    for save, saved in [
        (peer.write_structure, structure),
        (peer.write_structure_json, structure),
        (peer.write_relation, relation),
        (peer.write_relation_json, relation),
        (peer.write_surmise_function_json, function),
    ]:
        save(saved, path)
        assert states(import_course([path]).course) == SPACE
    for save in peer.write_skill_map, peer.write_skill_map_json:
        save(skill_map, path)
        assert [item.skills for item in import_course([path]).course.items] == [("a",), ("a", "b")]


def test_one_oatutor_course_is_chosen_by_name(write):
    lessons = {"Algebra I": {"b": 0.8, "": 0.8}, "Statistics": {"s": 0.9}}
    plans = [{"courseName": n, "lessons": [{"learningObjectives": o}]} for n, o in lessons.items()]
    rates = {"probMastery": 0.4, "probTransit": 0.1, "probSlip": 0.1, "probGuess": 0.1}
    folder = write(json.dumps(plans), "coursePlans.json").parent
    write(json.dumps({"q": ["b", "s"], "r": [""], "t": ["s", "B "]}), "skillModel.json")
    write(json.dumps({"b": rates}), "bkt-params/defaultBKTParams.json")
    with pytest.raises(TutorError, match="--course NAME:\n  Algebra I\n  Statistics"):
        import_course([folder])
    course, _, warnings = import_course([folder], course_name="algebra")
    assert any(warning.endswith("were left out: 'B '") for warning in warnings)
    assert (course.id, course.practice.mastery, course.skills[0].bkt.init) == (
        "algebra-i",
        0.8,
        0.4,
    )
    assert [(item.id, item.skills) for item in course.items] == [("q", ("b",)), ("r", ("unnamed",))]


@pytest.mark.slow
def test_every_oatutor_course_imports_and_runs(data):
    plans = json.loads((data / "oatutor" / "coursePlans.json").read_text())
    assert len(plans) == 18
    for plan in plans:
        course = import_course([data / "oatutor"], course_name=plan["courseName"]).course
        tutor = Tutor(course)
        for n in range(40):
            item = tutor.next_item("u")["item_id"]
            tutor.apply([Event(str(n), "u", course.id, item, True)] if item else [])
        assert tutor.describe("u")["state"], course.id


def test_all_that_kstio_wrote_of_one_space_agrees(data):
    paths = [path for path in (data / "kstio").iterdir() if "data" not in path.name]
    spaces = [
        states(import_course([path]).course) for path in paths if "basis.csv" not in path.name
    ]
    assert len(spaces) == 13 and len(spaces[0]) == 9
    assert all(space == spaces[0] for space in spaces)


@pytest.mark.parametrize(
    "text",
    [
        'name,topic,prerequisites,display_name\na,t,,A\nb,t,,B\nc,t,"b,a",C\n',
        json.dumps([{"name": n, "prerequisites": [*"ab"] * (n == "c")} for n in "abc"]),
        "skill,requires\na,[]\nb,[]\nc,\"['a', 'b']\"\n",
        "Unit 3\n\nfrom;to\na;c\nb;c\nTotal;2\n".encode("utf-16"),
        "```\nprerequisite,item\na,c\nb,c\n```\n",
        ",a,b,c,Remarks\na,1,0,1,fine\nb,0,1,1,\nc,0,0,1,\n",
    ],
)
def test_prerequisites_are_read_as_other_tools_export_them(write, text):
    assert states(import_course([write(text)]).course) == SPACE


def test_a_list_of_skills_gives_their_names_and_levels(write):
    course = import_course([write("id;Title;Level\na;Área;1,5\nb;;2\n".encode("cp1252"))]).course
    assert [(s.id, s.name, s.level) for s in course.skills] == [("a", "Área", 1.5), ("b", None, 2)]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("item,a,b\nq,1,0\nr,1,1\nSum,2,1\n", "left out: 'Sum'"),
        ("item,a,b,Total\nq,1,0,1\nr,1,1,2\n", "left out: 'Total'"),
        ("item,skills\nq,a\nr,a;b\nTotal,3\n", "left out: 'Total'"),
    ],
)
def test_totals_are_no_items_or_skills(write, text, warning):
    course, _, [said] = import_course([write(text)])
    assert [(item.id, item.skills) for item in course.items] == [("q", ("a",)), ("r", ("a", "b"))]
    assert said.endswith(warning)


def test_an_item_or_a_skill_may_be_called_sum(write):
    course = import_course([write("item,carry,sum\nq,1,0\nsum,0,1\n")]).course
    assert [(item.id, item.skills) for item in course.items] == [
        ("q", ("carry",)),
        ("sum", ("sum",)),
    ]


def test_skills_that_look_alike_draw_a_warning(write):
    [warning] = import_course([write("prerequisite,item\na,Area\narea,b\n")]).warnings
    assert warning.endswith("kept apart: 'Area' and 'area'")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,a,b,c\nq,1,0,0\nr,1,1,0\nr,0,0,1\n", "item 'r' different sets of skills"),
        ("item,skills\nq,a\nr,a~~b\nr,c\n", "item 'r' different sets of skills"),
        ("4\t0\n5\t1\n", "name the columns `prerequisite` and `item`"),
        ('[{"colour": "red"}]', "give each object an `id`"),
    ],
)
def test_a_file_with_two_readings_is_refused(write, text, message):
    with pytest.raises(TutorError, match=message):
        import_course([write(text)])
