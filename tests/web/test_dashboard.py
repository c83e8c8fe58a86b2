"""The operator's page, in a real Chromium."""

import json
import random
import re
from datetime import UTC, datetime
from urllib.parse import quote

import pytest
from jsonschema import validate
from playwright.sync_api import expect

from kst_core.course import Course
from kst_core.evaluate.page import html_page
from kst_core.evaluate.report import report as evaluation
from kst_core.evaluate.trials import score
from kst_core.parameters import Parameters
from kst_core.reports.course import course_report
from streams.agents.live_report import write_report
from streams.ops.models import activate
from streams.ops.status import status
from streams.registry.versions import Intent
from streams.web.census import SAMPLE
from streams.web.report_page import report_page
from tests.harness import eventually
from tests.item_logs import exam, rekeyed
from tests.web.conftest import TOKEN, connected, event, publish

MARKUP = ["<script>alert(1)</script>", '<a href="/x">link</a>', "<img src=x onerror=alert(1)>"]
POINTS = "#graph .point"


def test_markup_stays_text_and_the_page_follows_the_stream(shared, site, page):
    script, link, image = MARKUP
    skills = [{"id": script}, {"id": link, "requires": [script]}, {"id": image}]
    publish(shared, {"id": script, "skills": skills, "assessment": {"max_questions": 0}})
    assert site.post(event(image, 1, course_id=script, item_id=script)).status == 200

    page.goto(site.url)
    page.select_option("#course", script)
    expect(page.locator("#skills .grow")).to_have_text(MARKUP)
    expect(page.locator("#graph .textpoint")).to_have_text(MARKUP)
    page.locator(POINTS).nth(1).hover(force=True)
    expect(page.locator("#graph .hovertext")).to_contain_text(link)
    page.fill("#learner", f" {image} ")
    page.press("#learner", "Enter")
    expect(page.locator("#profile")).to_contain_text("after 1 answer.")

    for number in 2, 3, 5, 6, 7:
        latest = site.post(event(image, number, course_id=script, item_id=script)).json
    shared.send([event(image, 9, course_id=script, item_id=image + "?")])
    expect(page.locator("#profile")).to_contain_text("after 6 answers.")
    expect(page.locator(".upcoming b")).to_have_text(latest["item_id"])
    rejected = page.locator("#rejects .entry", has_text=image + "?")
    expect(rejected).to_contain_text(
        re.compile(rf"learner {re.escape(image)} · event 9 .* offset \d")
    )
    page.select_option("#measure", "known")
    expect(page.locator("#skills .figure")).to_have_text(["0%", "0%", "100%"])
    assert page.locator("body script, main img, main a[href='/x']").count() == 0

    page.fill("#learner", "mistyped")
    page.press("#learner", "Enter")
    expect(page.locator("#profile")).to_contain_text("Nobody in this course has the id “mistyped”")
    page.go_back()
    page.reload()
    expect(page.locator("#profile")).to_contain_text("after 6 answers.")


def test_with_a_token_the_page_asks_and_the_graph_follows_each_chosen_skill(shared, sites, page):
    draw = random.Random(0)
    skills = [{"id": f"s{n}", "requires": [f"s{draw.randrange(n)}"]} for n in range(1, 734)]
    flat = {"assessment": {"max_questions": 0}}
    publish(shared, {"id": "large", "skills": [{"id": "s0"}, *skills], **flat})

    page.goto(f"{sites[1].url}/#course=large")
    for token, outcome in ("wrong", "That token is wrong"), (TOKEN, "734 skills"):
        page.fill("#token", token)
        page.press("#token", "Enter")
        expect(page.locator("body")).to_contain_text(outcome)
    expect(page.locator(POINTS)).to_have_count(734)
    for skill in skills[-1], skills[400]:
        page.fill("#search", skill["id"])
        page.press("#skills a", "Enter")
        expect(page.locator("#traced a").first).to_have_text(skill["requires"][0])
        expect(page.locator("#graph .textpoint", has_text=skill["id"])).to_be_in_viewport()
        expect(page.locator("#skills a")).to_be_focused()
    page.fill("#search", "nothing like it")
    expect(page.locator("#skills")).to_have_text("No skill matches.")


def test_the_operator_sees_who_is_stuck_what_a_refit_gained_a_rollback_and_a_pin(
    shared, site, page
):
    first = publish(
        shared, {"id": "v", "skills": [{"id": "a"}], "assessment": {"max_questions": 0}}
    )
    shared.send([event("zed", n, course_id="v", item_id="a", correct=False) for n in range(12)])
    losses = {"log_loss": 0.591, "previous_log_loss": 0.591}
    losses |= {"kst_log_loss": 0.4, "previous_kst_log_loss": 0.5, "answers": 12}

    async def refit_and_roll_back(system):
        intent = Intent(course_id="v", source="refit", parent=first.number, summary=losses)
        await system.catalog.publish(intent, parameters=Parameters())
        await activate(system, first.number, pinned=True)

    connected(shared, refit_and_roll_back)
    page.goto(f"{site.url}/#course=v")
    expect(page.locator("#profile .entry a")).to_have_text(["zed", "a"])
    versions = page.locator("#versions")
    for words in "answers: placement 0.5000 → 0.4000", f"rolled back to v{first.number}", "Pinned":
        expect(versions).to_contain_text(words)
    expect(versions).not_to_contain_text("0.591")


def marked_up_exam():
    """Its first item's key is reversed, and its names are markup."""
    course, answers = exam(150)
    file = course.model_dump(mode="json", exclude_defaults=True) | {
        "id": "exam/1",
        "name": "</title>",
    }
    file["items"][0]["id"] = f"</script><!--{MARKUP[2]}"
    for skill, name in zip(file["skills"], [*MARKUP, "long" * 40], strict=True):
        skill["name"] = name
    return file, Course(**file), rekeyed(answers, 0)


def test_a_courses_report_is_served_and_shown(shared, sites, page):
    (site, guarded), (file, course, answers) = sites, marked_up_exam()
    route = "/v1/courses/exam%2F1/report"
    assert site.get(route).json["reason"] == "unknown_course"
    publish(shared, file)
    assert site.get(route).json["reason"] == "no_report"

    report = course_report(course, answers)
    live = report | {"created_at": datetime.now(UTC), "sampled": False}
    connected(shared, lambda system: write_report(system, live))
    served, document = site.get(route).json, site.get("/openapi.json").json
    assert served.items() > report.items()
    validate(served, document | {"$ref": "#/components/schemas/LiveReport"})
    assert guarded.get(route, headers={}).status == 401

    page.goto(site.url)
    page.select_option("#course", "exam/1")
    page.click("#review > summary")
    expect(page.locator("#report li").first).to_have_text(report["findings"][0]["message"])
    page.click("#teacher")
    page.click("#tabs >> text=Questions")
    expect(page.locator("#report li").first).to_have_text(report["findings"][0]["message"])
    assert page.locator("body script, main img, #report a").count() == 0


def test_the_saved_pages_fit_a_phone_and_keep_the_chosen_skill_after_back(browser, tmp_path):
    _, course, answers = marked_up_exam()
    scores = evaluation(course, score(course, Parameters(), answers))
    (tmp_path / "report.html").write_text(report_page(course_report(course, answers)))
    (tmp_path / "scores.html").write_text(html_page(scores))
    page, urls = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("request", lambda request: urls.append(request.url))
    width = "document.documentElement.scrollWidth"

    page.goto((tmp_path / "scores.html").as_uri())
    page.select_option("#skill", label=f"{MARKUP[1]} (s1)")
    assert page.evaluate(width) <= 360

    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("tbody tr").first).to_contain_text(course.items[0].id)
    expect(page.locator("article svg")).to_have_count(4)
    assert page.evaluate(width) <= 360 and page.locator("img, a").count() == 0

    page.go_back()
    expect(page.locator("#skill option:checked")).to_contain_text("(s1)")
    curve = [point["observed"] for point in scores["skills"]["s1"]["learning_curve"]]
    drawn = "y => String(document.getElementById('curve').data?.[1].y) === String(y)"
    page.wait_for_function(drawn, arg=curve)
    assert all(url.startswith(tmp_path.as_uri()) for url in urls)
    page.close()


def test_a_page_from_another_origin_can_neither_read_nor_post(browser, sites, who):
    site, other = sites
    page = browser.new_context(bypass_csp=True).new_page()
    page.goto(f"{other.url}/health")
    post = "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body}).catch(() => {})"
    page.evaluate(post, [f"{site.url}/v1/events", json.dumps(event(who, 1))])
    assert 'route="/v1/events",status="403"' in site.get("/metrics").body.decode()
    assert site.learner(who).json["seq"] == 0
    read = "url => fetch(url).then(() => 'read', () => 'blocked')"
    assert page.evaluate(read, f"{site.url}/v1/courses/c/learners/{who}") == "blocked"


def test_a_small_course_is_exact_beside_a_large_one_whose_true_size_is_given(shared, site):
    small, large = "[a]**", "a big"  # as a pattern, the first would match the second
    for course in small, large:
        publish(shared, {"id": course, "skills": [{"id": skill} for skill in "abc"]})
    for n in range(20):
        site.post(event(f"pupil {n % 5}", n, course_id=small))
    merge = {"type": "merge", "from_learner": "pupil 4", "course_id": small}
    assert site.post(event("pupil 0", 99, **merge)).status == 200
    shared.send([event(f"pupil {n}", 99, course_id=large) for n in range(5 * SAMPLE)])

    async def applied(system):
        return not (await status(system))["lag"]["events"]

    eventually(lambda: connected(shared, applied))
    crowd = site.get(f"/dashboard/class?course={quote(large)}").json
    assert (crowd["learners"], crowd["sample"]) == (5 * SAMPLE, SAMPLE)

    views = [site.learner(f"pupil {n}", small).json["skills"] for n in range(4)]
    whole = site.get(f"/dashboard/class?course={quote(small)}").json
    assert (whole["learners"], whole["sample"]) == (4, 4)
    means = [sum(view[skill]["mastery"] for view in views) / 4 for skill in "abc"]
    assert whole["mastery"] == pytest.approx(means, abs=1e-3)
