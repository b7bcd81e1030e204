"""The page never moves or replaces what the user may be touching. check_page.py has the long runs."""

import re

from playwright.sync_api import expect

from edged import Household
from tests.support.adaptation import make_day
from tests.support.audio import load_clip
from tests.support.touch import Finger, keep_talking, track_movement
from tests.support.web import (
    WebDaemon,
    click_button,
    locate_decision,
    open_card,
    open_view,
    show_decision,
    wait_for_poll,
)


def test_rows_stay_still_and_presses_arrive_while_people_talk(enrolled_store, start_daemon, page):
    web_daemon = WebDaemon(start_daemon)
    web_daemon.send_clips("cori-1", "john-1", "cori-2", "ljspeech-1")
    page.goto(web_daemon.login_url)
    open_view(page, "Recent")
    expect(page.get_by_role("heading", name="Voice 1", exact=True)).to_be_visible()
    row_count, get_movement = page.locator(".decision").count(), track_movement(page, "main :is(li, button)")
    with keep_talking(web_daemon.daemon):
        expect(page.get_by_role("button", name=re.compile(r"^([3-9]|\d\d+) new$"))).to_be_visible()
        assert (get_movement()["maxPx"], get_movement()["replacedCount"]) == (0, 0)
        (finger := Finger(page)).press_rows(4)
        assert page.locator(".decision").count() == row_count
        show_decision(page, web_daemon.get_history()[-1])

        open_view(page, "Now")
        get_movement = track_movement(page, "main button")
        finger.press_mute(4)
        assert get_movement() == {"elementCount": 1, "maxPx": 0, "replacedCount": 0}


def test_rows_keep_their_positions_when_their_audio_or_speaker_is_deleted(enrolled_store, start_daemon, page):
    web_daemon = WebDaemon(start_daemon)
    ann_decision, bob_decision = web_daemon.send_clips("ljspeech-1", "john-1")
    page.goto(web_daemon.login_url)
    open_view(page, "Recent")
    ann_row = show_decision(page, ann_decision)
    get_movement = track_movement(page, "main li")
    web_daemon.post("mute", {"node": "test", "on": True})
    expect(ann_row).to_contain_text("Its audio was deleted when the source was muted.")
    Household().remove("Bob")
    expect(page.get_by_text("This is no longer kept.")).to_be_visible()
    expect(locate_decision(page, bob_decision)).to_have_count(0)
    assert "Bob" not in page.locator("body").inner_text()
    assert get_movement() == {"elementCount": 2, "maxPx": 0, "replacedCount": 0}


def test_cards_stay_still_while_sources_learn_and_others_edit(enrolled_store, start_daemon, page):
    web_daemon = WebDaemon(start_daemon)
    page.goto(web_daemon.login_url)
    open_view(page, "People")
    expect(card := open_card(page, "Bob")).to_contain_text("Nothing yet.")
    get_movement = track_movement(page, "details:last-of-type :is(button, input, summary)")
    web_daemon.daemon.send_audio(make_day("john", count=9))
    expect(card).to_contain_text(re.compile(r"test: \d+ utterances"))
    Household().remove("Ann")
    Household().enroll("Abe", load_clip("cori-enroll"))
    expect(page.get_by_role("heading", name="Abe")).to_be_visible()
    assert (get_movement()["maxPx"], get_movement()["replacedCount"]) == (0, 0)

    click_button(page, "Reset")
    (confirm_button := page.get_by_role("dialog").get_by_role("button", name="Reset")).hover()
    page.mouse.down(click_count=2)  # the second half of a double click, on a dialog that the first half opened
    page.mouse.up(click_count=2)
    assert confirm_button.get_attribute("aria-busy") == "false"
    confirm_button.click()
    expect(page.get_by_text("Nothing yet.")).to_be_visible()
    expect(page.locator("details").get_by_role("heading")).to_have_text(["Abe", "Bob"])


def test_double_tap_on_start_does_not_cancel_and_back_closes_dialogs(start_daemon, page, mqtt_client):
    page.goto(WebDaemon(start_daemon).login_url)
    add_button, tab_bar = page.get_by_role("button", name="Add a person"), page.get_by_role("navigation")
    assert sum(add_button.bounding_box()[key] for key in ("y", "height")) < tab_bar.bounding_box()["y"]
    open_view(page, "People")
    add_button.click()
    page.get_by_label("Name", exact=True).fill("Cy")
    box = page.get_by_role("button", name="Start").bounding_box()
    point = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.touchscreen.tap(*point)
    expect(guide := page.get_by_role("dialog", name="Listening to Cy")).to_be_visible()
    page.touchscreen.tap(*point)
    wait_for_poll(page)
    expect(guide).to_be_visible()

    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert mqtt_client.wait_for_message("enroll", state="failed")["message"] == "it was cancelled"
    assert page.url.endswith("#people")
    add_button.click()
    click_button(page, "Cancel")
    page.go_back()
    expect(page.get_by_role("heading", name="Now")).to_be_visible()
