"""However a log is saved or spelled, it gives the same events or a message with the cause."""

import csv
import gzip
import io
import json
import os
import threading
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from kst_core.errors import TutorError
from kst_core.files.logs import read_log

HEAD = "learner_id,skill_id,correct,occurred_at\n"
ROWS = "7,zoë,1,2026-10-15T21:02:00Z\n8,zoë,0.5,2026-10-05T09:01:30Z\n"
FRAME = {
    "learner_id": [7, 8],
    "skill_id": ["zoë", "zoë"],
    "correct": [1, 0.5],
    "occurred_at": [datetime(2026, 10, 15, 21, 2), datetime(2026, 10, 5, 9, 1, 30)],
}
FIRST, SECOND = ROWS.splitlines(keepends=True)
RECORDS = [
    {"learner_id": 7, "skill_id": ["zoë"], "correct": True, "occurred_at": 1792098120},
    {"learner_id": "8", "skill_id": "zoë", "score": 0.5, "occurred_at": "2026-10-05 09:01:30"},
]
SAVED = {
    "tabs": (HEAD + ROWS).replace(",", "\t"),
    "spaces": (HEAD + ROWS).replace(",", " , "),
    "spreadsheet": "\ufeffTerm 1, class 2;;;\r\n\r\nLearner ID;SKILL_ID;Correct;Occurred At;\r\n"
    "7;zoë;TRUE;15.10.2026 21:02;\r\n;;;;\r\n\r\n8;zoë;0,5;05.10.2026 09:01:30;\r\n",
    "percent": HEAD + ROWS.replace(",1,", ",100%,").replace("0.5", "50%"),
    "mixed line ends": HEAD + FIRST.replace("\n", "\r\n") + SECOND.replace("\n", "\r"),
    "joined": HEAD + FIRST + "\ufeff" + HEAD + SECOND,
    "short rows": HEAD.replace("\n", ",note\n") + FIRST.replace("\n", ',"a\nb"\n') + SECOND,
    "windows": (HEAD + ROWS).encode("cp1252"),
    "unicode text": (HEAD + ROWS).replace(",", "\t").encode("utf-16"),
    "fenced": f"```csv\n{HEAD}{ROWS}```\n",
    "groups and a total": "Who,,What,\n" + HEAD + ROWS + "Total,,1.5,all\n",
    "gzip": gzip.compress((HEAD + ROWS).encode()),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json": json.dumps(RECORDS, indent=2),
    "gzip json": gzip.compress("\n".join(map(json.dumps, RECORDS)).encode()),
}


def events(source, **options):
    return list(read_log(source, **options).events("c"))


@pytest.fixture
def clean(write):
    found = events(write(HEAD + ROWS, "clean.csv"))
    assert [(e.learner_id, e.correct, e.score) for e in found] == [("8", None, 0.5), ("7", 1, None)]
    assert found[1].occurred_at == datetime(2026, 10, 15, 21, 2, tzinfo=UTC)
    return found


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_events(write, clean, way):
    assert events(write(SAVED[way], "it's [1]*.dat")) == clean


def test_frames_and_parquet_give_the_same_events(clean, tmp_path):
    pl.DataFrame(FRAME, strict=False).write_parquet(tmp_path / "log")
    with_gaps = pd.DataFrame(FRAME).astype({"learner_id": float, "skill_id": "category"})
    for source in tmp_path / "log", pl.DataFrame(FRAME, strict=False), with_gaps:
        assert events(source) == clean


def test_a_pipe_is_read(clean, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[SAVED["gzip"]]).start()
    assert events(pipe) == clean


def test_without_times_the_ids_still_do_not_depend_on_the_format(write):
    frame = pd.DataFrame({"learner_id": [10, 9], "item_id": ["a", "b"], "correct": [True, False]})
    assert events(write("Item_ID;learner_id;correct\na;10;1.0\nb;9;no")) == events(frame)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1792098120000", "1791190890"),
        ("2026-10-15T23:02:00+02:00", "2026-10-05 04:01:30.000 -0500"),
        ("2026-10-15T23:02+02:00", "2026-10-05 09:01:30 UTC"),
        ("15/10/2026 21:02", "5/10/2026 9:01:30"),
        ("10/15/26 9:02 PM", "10/5/26 9:01:30am"),
        ("2026/10/15 21:02", "2026-10-05 9:01:30 AM"),
        ("15 Oct 2026 21:02", "October 5, 2026 09:01:30"),
        ("20261015210200", "20261005090130"),
        ("46310.876389", "46300.376042"),
    ],
)
def test_every_spelling_of_a_time_gives_the_same_events(write, clean, first, second):
    assert events(write(f'{HEAD}7,zoë,1,"{first}"\n8,zoë,0.5,"{second}"\n')) == clean


def test_a_date_that_could_be_either_way_round_needs_an_option(write):
    path = write(HEAD + "u,a,1,01/02/2027 09:00:00.25\n")
    with pytest.raises(TutorError, match=r"line 2.*--day-first or --month-first"):
        events(path)
    assert events(path, day_first=True)[0].occurred_at == datetime(2027, 2, 1, 9, 0, 0, 250000, UTC)
    assert events(path, day_first=False)[0].occurred_at.month == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\n\n" + HEAD + FIRST + "\nu,a,maybe,1\n", "line 6, column 'correct': 'maybe'"),
        (HEAD + "u,a,85,1\n", "'85' is not true, false or a score from 0 to 1"),
        (HEAD + FIRST + "u,a,1,yesterday\n", "line 3, column 'occurred_at': 'yesterday'"),
        (HEAD + FIRST + "u,a,1,2026-02-30 09:00\n", "line 3, column 'occurred_at'"),
        (HEAD + ROWS + "u,a,0,5,1\n", "line 4 has more cells"),
        (HEAD + FIRST + 'u,"a,1,5\n' + SECOND, "line 3: .*check the quotes"),
        (HEAD + "u" * 600 + ",a,1,5\n", "line 2, column 'learner_id'.* at most 512"),
        (gzip.compress((HEAD + ROWS).encode(), mtime=0)[:-9], "cannot read"),
        ("learner_id,item_id,correct,order\nu,a,1,3\nu,a,1,1.100", "line 3.*thousands"),
        ("learner_id,item_id,correct,order\nu,a,1,3\nu,a,1,x", "line 3.*not a number"),
        ("learner_id,item_id,correct,correct\nu,a,1,0", "2 columns named 'correct'"),
        ('{"learner_id": 1, "item_id": 2, "correct": "so-so"}', "row 1, column 'correct'"),
        (
            '{"learner_id": 1, "item_id": 2, "correct": 1}\n{"learner_id"}\n',
            "line 2: not valid JSON",
        ),
        ("learner_id,course_id,item_id,correct\nu,x,a,1\nu,y,a,1", "several courses"),
        (b"PK\3\4", "save the table as CSV"),
        (HEAD, "holds no answers"),
        ("", "is empty"),
    ],
)
def test_a_fault_is_named_with_its_place(write, content, message):
    with pytest.raises(TutorError, match=message):
        read_log(write(content))


@settings(max_examples=30)
@given(
    st.lists(st.tuples(*[st.text('a1é",\n\r ', max_size=4)] * 2), min_size=1, max_size=20),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_cells_are_cut_as_the_csv_module_wrote_them(tmp_path_factory, rows, end):
    rows, content = [(f"u{a}u", f"q{b}q") for a, b in rows], io.StringIO()
    quoting = csv.QUOTE_MINIMAL if end == "\r\n" else csv.QUOTE_ALL
    writer = csv.writer(content, lineterminator=end, quoting=quoting)
    writer.writerows([("learner_id", "item_id", "correct"), *((*row, 1) for row in rows)])
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_bytes(content.getvalue().encode())
    assert [(e.learner_id, e.item_id) for e in events(path)] == rows


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for n, row in enumerate(rows):
                sheet.write_row(n, 0, row)
    return path


def test_a_workbook_gives_the_same_events(clean, tmp_path):
    table = [["Term 1"], [], list(FRAME), *zip(*FRAME.values(), strict=True)]
    assert events(workbook(tmp_path / "one.xlsx", Notes=[["Read me"]], Marks=table)) == clean
    path = workbook(tmp_path / "two.xlsx", Old=table[:4], New=table)
    with pytest.raises(TutorError, match=r"'Old', 'New'.*--sheet"):
        events(path)
    assert events(path, sheet="new") == clean


def test_an_encoding_is_reported_and_can_be_overruled(write):
    path = write("learner_id,item_id,correct\nRenée,a,1\nMuñoz,a,0\n".encode("cp1252"))
    assert [event.learner_id for event in events(path)] == ["Renée", "Muñoz"]
    assert "--encoding" in read_log(path).notes[1]
    assert events(path, encoding="cp1250")[1].learner_id == "Muńoz"
    for encoding, message in ("utf8", "line 2 is not utf-8"), ("klingon", "is unknown"):
        with pytest.raises(TutorError, match=message):
            events(path, encoding=encoding)


def test_bytes_that_are_not_text_matter_only_in_a_column_that_is_used(write, clean):
    content = (HEAD.replace("\n", ",note\n") + FIRST + SECOND[:-1]).encode() + b",\xe9"
    assert events(write(content), encoding="utf-8") == clean
