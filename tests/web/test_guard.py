import pytest

from kst_core.errors import TutorError
from streams.settings import Settings
from streams.web.guard import check_exposure
from tests.web.conftest import TOKEN, event


@pytest.mark.parametrize("address", ["0.0.0.0:6066", "[::]:6066"])
def test_other_machines_are_served_only_with_a_token(address):
    for token in None, " \n":
        with pytest.raises(TutorError, match="KST_TUTOR_TOKEN"):
            check_exposure(Settings(http=address, token=token))
    check_exposure(Settings(http=address, token=TOKEN))


def test_a_port_in_use_is_one_clear_message(shared, site):
    env = shared.env | {"KST_TUTOR_HTTP": site.url.removeprefix("http://")}
    env["KST_TUTOR_PREFIX"] += "-taken"
    done = type(shared)(env, shared.folder).run("worker", check=False)
    assert done.returncode == 1
    [message] = done.stderr.splitlines()
    assert "cannot listen" in message and "KST_TUTOR_HTTP" in message


def test_a_token_is_enforced_on_loopback_except_for_probes(sites, who):
    site = sites[1]
    for value in None, "Bearer", "Bearer wröng", f"Basic {TOKEN}", f"Bearer {TOKEN}x":
        headers = {"Authorization": value} if value else {}
        paths = "/", "/openapi.json", "/dashboard/status", "/v1/courses/c/learners/ada", "/nope"
        assert {site.get(path, headers).status for path in paths} == {401}
        assert site.post(event(who, 1), headers).status == 401
    assert {site.get(path, {}).status for path in ("/health", "/ready", "/metrics")} == {200}
    assert site.get("/").status == 200
    assert site.learner(who).json["seq"] == 0


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
)
def test_without_a_token_another_origin_can_neither_read_nor_post(site, who, headers):
    assert site.post(event(who, 1), headers).status == 403
    for path in "/v1/courses/c/learners/ada", "/dashboard/status", "/metrics", "/":
        assert site.get(path, headers).status == 403
    assert site.learner(who).json["seq"] == 0


def test_curl_the_dashboard_and_a_link_to_it_pass(site, who):
    as_curl = {"Content-Type": "application/x-www-form-urlencoded", "Host": "localhost:6066"}
    assert site.post(event(who, 1), as_curl).status == 200
    assert site.post(event(who, 2), {"Origin": site.url}).status == 200
    assert (
        site.get("/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).status == 200
    )


def test_a_malformed_request_puts_neither_id_nor_token_in_the_log(sites, who):
    site = sites[1]
    assert site.get(f"/v1/courses/c/learners/{who * 1000}").status == 400
    assert site.get("/", {"Authorization": f"Bearer {TOKEN * 1000}"}).status == 400
    log = site.worker.log.read_text()
    assert who not in log and TOKEN not in log
