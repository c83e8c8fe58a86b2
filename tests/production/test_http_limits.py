import socket

import pytest

from tests.traces import whole_topic
from tests.web.conftest import COURSE, Site, event


@pytest.mark.slow
def test_unfinished_requests_are_closed_and_an_erased_learners_events_stay_out(deployment):
    deployment.publish_course(COURSE)
    site = Site(deployment.start_worker(KST_TUTOR_HTTP_TIMEOUT="2"))
    address = "127.0.0.1", int(site.url.rpartition(":")[2])
    head = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n"
    silent, headless, bodiless = (
        deployment.enter_context(socket.create_connection(address, 60)) for _ in range(3)
    )
    headless.sendall(head)
    bodiless.sendall(head + b"\r\n{")

    deployment.run("learner", "erase", "ada")
    assert site.post(event("ada", 2)).status == 410
    log = whole_topic(deployment.kafka, f"{deployment.prefix}.responses")
    assert not [message for message in log if b'"event_id": "2"' in message.value()]

    assert bodiless.recv(20).startswith(b"HTTP/1.1 408")
    assert silent.recv(1) == headless.recv(1) == b""
