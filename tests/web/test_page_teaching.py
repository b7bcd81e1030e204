"""Teaching, ignoring and undoing on Recent."""

import re

import pytest
from playwright.sync_api import expect

from edged import Household
from tests.support.web import WebDaemon, click_button, locate_decision, open_view, show_decision


@pytest.fixture
def web_daemon(enrolled_store, start_daemon, page):
    web_daemon = WebDaemon(start_daemon)
    page.goto(web_daemon.login_url)
    open_view(page, "Recent")
    return web_daemon


def count_recordings():
    return {person.name: person.recordings for person in Household().people()}


def test_undo_follows_a_moved_recording_and_survives_a_restart(web_daemon, page):
    def teach_as_bob(decision):
        click_button(show_decision(page, decision), "Not Bob?")
        page.get_by_role("dialog").get_by_role("button", name="Bob").click()
        expect(locate_decision(page, decision)).to_contain_text("Taught as Bob")
        expect(page.get_by_role("dialog")).to_have_count(0)
        return next(recording.id for recording in Household().recordings("Bob") if recording.how == "taught")

    (decision,) = web_daemon.send_clips("john-1")
    Household().move("Bob", "Ann", teach_as_bob(decision), force=True)
    expect(locate_decision(page, decision)).to_contain_text("Taught as Ann")
    click_button(locate_decision(page, decision), "Undo")
    expect(page.get_by_text("That is undone.")).to_be_visible()
    assert count_recordings() == {"Ann": 1, "Bob": 1}

    Household().remove_recordings("Bob", teach_as_bob(decision))
    click_button(page.locator("#toasts"), "Undo")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was undone")

    teach_as_bob(decision)
    web_daemon.daemon.stop()
    web_daemon.restart()
    assert count_recordings() == {"Ann": 1, "Bob": 2}
    click_button(page.locator("#toasts"), "Undo")
    expect(page.get_by_text("That is undone.")).to_be_visible()
    assert count_recordings() == {"Ann": 1, "Bob": 1}


def test_new_person_is_undone_in_one_click_and_later_utterances_stay(web_daemon, page):
    first, *_ = web_daemon.send_clips("cori-1", "cori-enroll")
    show_decision(page, web_daemon.get_history()[-1])
    row = locate_decision(page, first)
    expect(row.get_by_role("button", name="This was")).not_to_have_class(re.compile("tonal"))
    expect(row.get_by_role("button", name="Someone else")).to_have_class(re.compile("tonal"))
    click_button(page, "Name this voice")
    page.get_by_label("Someone new").fill("Cy")
    click_button(page, "Add person")
    expect(row).to_contain_text("Taught as Cy")
    assert count_recordings()["Cy"] > 1
    later_row = show_decision(page, web_daemon.send_clips("cori-2")[-1])
    expect(later_row.get_by_role("heading")).to_have_text("Cy")

    row.get_by_role("button", name="Undo all").click()
    expect(later_row.get_by_role("heading")).to_have_text(re.compile("Unknown.*Voice 1"))
    expect(later_row.get_by_role("button", name="Play")).to_be_enabled()
    assert count_recordings() == {"Ann": 1, "Bob": 1}


def test_ignoring_ticks_similar_clips_and_uses_the_typed_name(web_daemon, page):
    first, _, second = web_daemon.send_clips("cori-1", "john-1", "cori-2")
    click_button(show_decision(page, second), "Someone else…")
    click_button(page, "Ignore this voice")
    expect(page.get_by_role("dialog").get_by_role("checkbox", checked=True)).to_have_count(2)
    page.get_by_label("Name", exact=True).fill("ann")
    click_button(page, "Ignore")
    expect(page.get_by_role("alert")).to_contain_text("Ann is enrolled, and would never be named again")
    click_button(page, "Cancel")

    click_button(locate_decision(page, second), "Someone else…")
    page.get_by_label("Someone new").fill("Radio")
    click_button(page, "Ignore this voice")
    click_button(page, "Ignore")
    expect(locate_decision(page, first)).to_contain_text("Ignored, as Radio")
    people = [(person.name, person.ignored, person.recordings) for person in Household().people()]
    assert people == [("Ann", False, 1), ("Bob", False, 1), ("Radio", True, 2)]


def test_clips_with_a_wrong_name_are_gathered_into_a_new_person(web_daemon, page):
    web_daemon.send_clips("john-1", "ljspeech-1", "john-enroll", "john-2")
    click_button(show_decision(page, web_daemon.get_history()[-1]), "Not Bob?")
    page.get_by_label("Someone new").fill("Rob")
    click_button(page, "Add person")
    expect(page.get_by_role("alert")).to_contain_text("more is needed")
    expect(page.get_by_role("dialog")).to_contain_text("Other clips that were named Bob")
    click_button(page, "Tick all")
    expect(page.get_by_role("alert")).to_have_count(0)
    click_button(page, "Add person")
    expect(page.get_by_text("clips taught as Rob")).to_be_visible()
    history = web_daemon.get_history()
    assert [bool(entry["taught"]) for entry in history] == [entry["speaker"] == "Bob" for entry in history]


def test_near_miss_highlights_the_closest_and_refusal_names_no_id(web_daemon, page):
    (match,) = web_daemon.send_clips("john-1")
    Household().set_strictness("Bob", match["score"] - match["threshold"] + 0.5)
    near_miss, stranger = web_daemon.send_clips("john-1", "cori-1")
    show_decision(page, stranger)
    expect(locate_decision(page, near_miss).get_by_role("button", name="This was Bob")).to_have_class("tonal")
    locate_decision(page, stranger).get_by_role("button", name="This was").click()
    expect(page.get_by_role("dialog").locator("p").first).to_have_text(re.compile(r"^This does not sound like \w+\.$"))
