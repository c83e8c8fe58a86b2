"""Tutor a learner who always answers right, with no servers.

python examples/library.py
"""

from pathlib import Path

from kst_core.events import Event
from kst_core.files.course_file import read_course
from kst_core.tutor import Tutor

tutor = Tutor(read_course(Path(__file__).with_name("course.yaml")))
for number in range(50):
    advice = tutor.next_item("ada")
    if advice["phase"] == "complete":
        break
    print(f"{advice['phase']}: {advice['item_id']}")
    answer = Event(str(number), "ada", "fractions", item_id=advice["item_id"], correct=True)
    tutor.apply([answer])

print("Knows:", ", ".join(tutor.describe("ada")["state"]))
