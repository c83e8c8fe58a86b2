import pytest

from streams.local.stack import local_stack
from tests.faults.checker import Verdict
from tests.faults.rig import Rig
from tests.faults.suite import ONCE, REPEATABLE, rigged, run


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """Servers of its own, because this suite kills them."""
    with local_stack(tmp_path_factory.mktemp("faults")) as stack:
        yield stack


def test_nothing_is_lost_or_counted_twice_under_every_kind_of_fault(stack, tmp_path):
    """The long form has replicas, kills at more steps, and also resets offsets forward."""
    like_others = "read", "computed", "committed", "latest", Rig.purge
    faults = [fault for fault in [*ONCE, *REPEATABLE] if fault[-1] not in like_others]
    with rigged(stack, tmp_path, KST_TUTOR_REFIT_INTERVAL="20") as rig:
        verdict, totals = run(rig, [*faults, (Rig.await_refit,)], rate=400, learners=500)
    assert verdict == Verdict()
    assert all(totals.values()), totals


@pytest.mark.slow
def test_the_checker_notices_duplicates_that_are_applied_and_an_erasure_that_is_not_purged(
    stack, tmp_path
):
    with rigged(stack, tmp_path, workers=1, SABOTAGE="deduplication") as rig:
        rig.deployment.run("learner", "erase", "élève 49!")
        verdict, _ = run(
            rig, [(Rig.publish_everything_again,)], rate=400, learners=50, purged=False
        )
    assert verdict.applied_twice > 0
    assert verdict.conflicting_repeats > 0
    assert verdict.unpurged > 0


@pytest.mark.slow
def test_the_checker_notices_when_a_stale_worker_commits(stack, tmp_path):
    """The stale commit comes last of all. Later events could happen to mend what it does."""
    with rigged(stack, tmp_path, workers=2, SABOTAGE="offset check") as rig:
        verdict, _ = run(rig, [(Rig.freeze_to_the_end,)], rate=400, learners=8, purged=False)
    assert verdict.stale_writes > 0
