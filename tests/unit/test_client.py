from hypothesis import given
from hypothesis import strategies as st

from streams.client import Recent


@given(st.integers(1, 5), st.lists(st.sampled_from("abcdefg")))
def test_an_id_is_a_repeat_only_while_it_is_among_the_last_admitted(size, ids):
    recent, admitted = Recent(size), []
    for record_id in ids:
        is_new = record_id not in admitted[-size:]
        assert recent.admit(record_id) == is_new
        admitted += [record_id] * is_new
