"""Generated event ids are those of release 0.1.0, or a log published again would count twice.

`RELEASED` has the start of each id, as that release gave it.
"""

import pytest

from kst_core.files.logs import read_log

LOGS = {
    "no times": "learner_id,item_id,correct\nzoë,b,1\nAl,a,0.25\nzoë,b,1\n10,a,no\n9,b,\n",
    "an order": "learner_id,skill_id,correct,order\nu,a~~b,1,2.5\nv,a,0,\nu,a,1,-1\nv,b,1,7\n",
    "a long order": "learner_id,item_id,correct,order\nu,a,1,1790000000000000002\nu,b,0,3\n",
    "iso times": "learner_id,item_id,score,occurred_at\nu,a,33%,2027-01-02T09:30:00.123456+05:30\n"
    "u,a,1,2027-01-02\nu,a,1,2027-01-02\nv,a,0,\n",
    "spelled times": "learner_id;item_id;correct;occurred_at\nu;a;0,5;15.10.2026 21:02\n"
    "u;b;1;3 Oct 2026 9:02 PM\n",
    "epoch times": "user_id,question_id,correct,timestamp\n"
    "1,a,1,1792098120123\n1,b,0,1792098120124\n",
    "day numbers": "learner_id,item_id,correct,occurred_at\nu,a,1,46310.876389\n",
    "other columns": "learner_id,item_id,skill,correct,order,timestamp,hint_count\n"
    "u,a,s,1,1,1792098120,0\nu,b,t,0,2,1792098125,2\n",
    "some ids": "event_id,learner_id,item_id,correct,attempt\ne,u,a,0,1\n,u,a,1,2\n",
    "json": '{"learner_id": 7, "item_id": 1.5, "correct": true, "occurred_at": 1792098120.25}\n',
    "assistments": "order_id,user_id,problem_id,original,correct,skill_id,skill_name\n"
    "2,5,91,1,1,3,Area\n1,5,90,1,0,3,Area\n1,5,90,1,0,4,Ratio\n3,5,92,0,1,3,Area\n",
    "datashop": "Anon Student Id\tProblem Hierarchy\tProblem Name\tStep Name"
    "\tFirst Transaction Time"
    f"\tFirst Attempt\tKC (Default)\ns\tU1\tP\t{'x' * 600}\t2006-05-01 10:00:09.0\thint\tk\n"
    "s\tU2\tQ\t\t2006-05-01 10:01:09.0\tcorrect\tk\n",
    "a matrix": "a,ts,c\n1,0,NA\nNA,NA,NA\n0,,1\n",
    "a named matrix": "name,id,date,q1,q2,q3\nKim,7,2027-01-02,1,0,1\nLee,8,2027-01-01,0,1,1\n",
}
RELEASED = {
    "no times": "e0899d9b 399bd4c3 8ca933eb 0a009f1c",
    "an order": "743aad11 924d744d 9f1adf3c 678edf88",
    "a long order": "7e1a8709 56e4c43c",
    "iso times": "277805a5 2b1583be 652de73f ed5eaba1",
    "spelled times": "eeb05727 83ffb71a",
    "epoch times": "21ec05eb 878a7079",
    "day numbers": "38a2c888",
    "other columns": "d302123b 1f3b976c",
    "some ids": "e 228f8667",
    "json": "6f364dc4",
    "assistments": "893015d2 257b2961",
    "datashop": "a4f6070b 154a1dcd",
    "a matrix": "a4756475 57980b62 728f3716 e0926769",
    "a named matrix": "91fe9ce5 70c16267 63b1d15e 367cc274 f14d21a9 7810d494",
}


@pytest.mark.parametrize("name", LOGS)
def test_ids_are_as_released(write, name):
    events = read_log(write(LOGS[name])).events("c")
    assert [event.event_id[:8] for event in events] == RELEASED[name].split()
