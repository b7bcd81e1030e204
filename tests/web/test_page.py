"""End-to-end tests of the page in Chromium."""

import re
import zipfile

from playwright.sync_api import expect

from edged import Household
from edged.store.records import Recording, Speaker
from tests.support.audio import get_clip_path, join_clips
from tests.support.processes import run_edged
from tests.support.web import WebDaemon, click_button, list_speakers, locate_decision, open_view, show_decision

MARKUP = "<img src=x onerror=alert(1)>"


def test_teach_undo_and_ignore_from_an_empty_store(start_daemon, page):
    web_daemon = WebDaemon(start_daemon)
    page.goto(web_daemon.url)
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.goto(run_edged("web").stdout.strip())
    expect(page.get_by_text("Nobody is enrolled yet")).to_be_visible()
    assert web_daemon.secret not in page.url

    open_view(page, "Recent")
    web_daemon.send_clips("john-1")
    expect(page.get_by_text("A new person needs")).to_be_visible()
    web_daemon.send_clips("john-enroll")
    expect(page.get_by_text("Enough for a new person")).to_be_visible()
    click_button(page, "Name this voice")
    page.get_by_label("Someone new").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.get_by_text(f"clips taught as {MARKUP}.")).to_be_visible()
    accepted, impostor = web_daemon.send_clips("john-2", "ljspeech-1")[-2:]
    assert (accepted["speaker"], impostor["speaker"]) == (MARKUP, None)
    show_decision(page, impostor)
    expect(locate_decision(page, accepted).get_by_role("heading")).to_have_text(MARKUP)
    expect(locate_decision(page, impostor)).to_contain_text(f"{MARKUP} came closest, but not close enough")
    assert page.locator("main img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    click_button(locate_decision(page, impostor), "Play")
    expect(locate_decision(page, impostor).get_by_role("button", name="Play")).to_have_attribute("aria-pressed", "true")
    speakers_before = list_speakers()
    click_button(locate_decision(page, impostor), f"This was {MARKUP}")
    expect(page.get_by_role("dialog")).to_contain_text("does not sound like")
    click_button(page, "Cancel")
    assert list_speakers() == speakers_before
    click_button(locate_decision(page, impostor), f"This was {MARKUP}")
    click_button(page, "Add it anyway")
    expect(locate_decision(page, impostor)).to_contain_text("Taught as")
    assert list_speakers()[MARKUP]["recordings"] == speakers_before[MARKUP]["recordings"] + 1
    click_button(locate_decision(page, impostor), "Undo")
    expect(page.get_by_text("That is undone.")).to_be_visible()
    assert list_speakers() == speakers_before
    assert web_daemon.send_clips("ljspeech-2")[-1]["speaker"] is None

    click_button(locate_decision(page, impostor), "Someone else…")
    click_button(page, "Ignore this voice")
    click_button(page, "Ignore")
    expect(locate_decision(page, impostor)).to_contain_text("Ignored, as")
    assert web_daemon.send_clips("ljspeech-1")[-1]["reason"] == "ignored"


def test_speakers_are_added_edited_exported_removed_and_imported(start_daemon, page, tmp_path):
    web_daemon = WebDaemon(start_daemon, keep_audio=False)
    page.goto(web_daemon.login_url)
    click_button(page, "Add a person")
    page.get_by_label("Name", exact=True).fill("Bob")
    click_button(page, "Start")
    expect(page.get_by_text("Read this aloud")).to_be_visible()
    web_daemon.daemon.send_audio(join_clips("john-enroll", "john-1"))
    expect(page.get_by_text("Bob is enrolled")).to_be_visible()

    open_view(page, "People")
    click_button(page, "Add a person")
    page.get_by_label("Name", exact=True).fill("Ann")
    page.get_by_label("Use recordings").check()
    (tmp_path / "notes.wav").write_text("no sound")
    page.get_by_label("Files").set_input_files(tmp_path / "notes.wav")
    click_button(page, "Start")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("notes.wav: This is not audio")
    page.get_by_label("Files").set_input_files([get_clip_path("ljspeech-enroll"), get_clip_path("ljspeech-1")])
    click_button(page, "Start")
    expect(page.get_by_role("dialog")).to_have_count(0)  # while it is open, Ann's card is inert
    ann_card = page.locator("details", has=page.get_by_role("heading", name="Ann"))
    ann_card.locator("summary").press("Enter")
    expect(ann_card).to_contain_text("Uploaded as ljspeech-1.opus")

    click_button(ann_card, "Move this recording")
    page.get_by_label("Whose is it?").fill("Bob")
    click_button(page, "Move")
    click_button(page, "Move it anyway")
    expect(ann_card).to_contain_text("1 recording")
    bob_card = page.locator("details", has=page.get_by_role("heading", name="Bob", exact=True))
    bob_card.locator("summary").click()
    click_button(bob_card.get_by_role("listitem").filter(has_text="ljspeech-1.opus"), "Remove this recording")
    click_button(page.get_by_role("dialog"), "Remove")
    expect(page.get_by_text("ljspeech-1.opus")).to_have_count(0)
    ann_card.get_by_label("Strictness").press("ArrowRight")
    ann_card.get_by_label("Ignore this voice").check()
    expect(ann_card.locator("summary")).to_contain_text("Ignored")
    click_button(ann_card, "Rename")
    page.get_by_role("dialog").get_by_label("Name").fill("Anna")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_role("heading", name="Anna")).to_be_visible()
    exported_speakers = list_speakers()
    fields = [(entry["recordings"], entry["ignored"], entry["strictness"]) for entry in exported_speakers.values()]
    assert fields == [(1, True, 0.5), (1, False, 0)]

    with page.expect_download() as download:
        page.get_by_role("button", name="Export").first.click()
    assert re.fullmatch(r"edged-voices-\d{4}-\d\d-\d\d\.zip", download.value.suggested_filename)
    download.value.save_as(tmp_path / "all.zip")
    assert len(zipfile.ZipFile(tmp_path / "all.zip").namelist()) == 3
    click_button(ann_card, "Remove")
    page.keyboard.press("Escape")
    assert "Anna" in list_speakers()
    click_button(ann_card, "Remove")
    click_button(page.get_by_role("dialog"), "Remove")
    expect(ann_card).to_have_count(0)
    click_button(page, "Import")
    page.get_by_label("A file that edged exported").set_input_files(tmp_path / "all.zip")
    click_button(page.get_by_role("dialog"), "Import")
    expect(ann_card).to_have_count(1)
    assert list_speakers() == exported_speakers
    click_button(page, "Import")
    page.get_by_label("A file that edged exported").set_input_files(tmp_path / "all.zip")
    click_button(page.get_by_role("dialog"), "Import")
    expect(page.get_by_text("everything in that file is here already")).to_be_visible()


def test_mute_restart_and_forced_enrollment_under_path_prefix(enrolled_store, start_daemon, page, mqtt_client):
    web_daemon = WebDaemon(start_daemon)

    def forward_request(route):
        path = route.request.url.removeprefix(f"{web_daemon.url}some/prefix/")
        try:
            route.fulfill(
                response=route.fetch(url=web_daemon.url + path)
            ) if path != route.request.url else route.abort()
        except Exception:  # the daemon is stopped
            route.fulfill(status=502)

    page.route("**/*", forward_request)
    page.goto(web_daemon.login_url.replace("/#", "/some/prefix/#"))
    click_button(page, "Mute")
    expect(page.get_by_role("button", name="Unmute")).to_be_visible()  # routes are handled only during Playwright calls
    mqtt_client.wait_for_message("mute/state", "ON")
    web_daemon.daemon.stop()
    expect(page.get_by_text("edged is not answering")).to_be_visible()
    web_daemon.restart()
    expect(page.get_by_text("edged is not answering")).to_be_hidden()
    click_button(page, "Unmute")
    expect(page.get_by_role("button", name="Mute", exact=True)).to_be_visible()

    open_view(page, "People")
    page.get_by_role("heading", name="Ann").click()
    click_button(page, "Add speech")
    click_button(page, "Start")
    expect(page.get_by_text("Read this aloud")).to_be_visible()
    web_daemon.daemon.send_audio(join_clips("john-enroll", "john-1"))
    expect(page.get_by_role("dialog", name="Listening to Ann")).to_contain_text("does not sound like Ann")
    assert list_speakers()["Ann"]["recordings"] == 1
    click_button(page, "Add it anyway")
    expect(page.get_by_text("2 recordings")).to_be_visible()

    open_view(page, "Health")
    expect(page.get_by_role("listitem").filter(has=page.get_by_role("heading", name="Broker"))).to_contain_text(
        "answers in"
    )
    run_edged("web", "--reset")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.unroute_all(behavior="ignoreErrors")


def test_long_speaker_list_is_searchable(enrolled_store, start_daemon, page):
    store = Household().store
    recording = Recording.from_samples(store.load_speaker("Bob").recordings[0].samples[:32_000])
    for index in range(12):
        store.add_recordings(Speaker(f"Guest {index}", False, [recording]))
    page.goto(WebDaemon(start_daemon).login_url)
    open_view(page, "People")
    expect(page.locator("details")).to_have_count(14)
    page.get_by_label("Search").fill("guest 1")
    expect(page.locator("details").get_by_role("heading")).to_have_text(["Guest 1", "Guest 10", "Guest 11"])

    # A render between a card's click and toggle events leaves the card open.
    page.locator("summary").first.evaluate(
        "card => { card.click(); document.querySelector('[type=search]').dispatchEvent(new Event('input')) }"
    )
    expect(page.locator("details").first).to_contain_text("Strictness")


def test_card_stays_open_when_poll_precedes_rename_response(enrolled_store, start_daemon, page):
    page.goto(WebDaemon(start_daemon).login_url)
    open_view(page, "People")
    page.get_by_role("heading", name="Ann").click()
    page.route("**/rename", lambda route: route.fetch())  # the daemon gets the request; the page gets no response
    click_button(page, "Rename")
    page.get_by_role("dialog").get_by_label("Name").fill("Zoe")
    page.keyboard.press("Enter")
    expect(page.locator("details", has_text="Zoe")).to_contain_text("Strictness")
    page.unroute_all(behavior="ignoreErrors")


def test_update_during_click_does_not_cancel_it(enrolled_store, start_daemon, page):
    page.goto(WebDaemon(start_daemon).login_url)
    open_view(page, "People")
    page.get_by_role("heading", name="Ann").hover()
    page.mouse.down()
    with page.expect_response(lambda response: response.url.endswith("/speakers") and "Robert" in response.text()):
        Household().rename("Bob", "Robert")
    with page.expect_request("**/now"):  # the next poll starts only after the change was fetched
        pass
    page.mouse.up()
    expect(page.get_by_role("heading", name="Robert")).to_be_visible()
    expect(page.locator("details").first).to_contain_text("Strictness")
