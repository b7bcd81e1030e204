"""Enrollment on the page: with the browser's microphone, on a source, and from files."""

import re
import shutil

from playwright.sync_api import expect

from edged import Household
from tests.support.audio import get_clip_path, join_clips, load_clip
from tests.support.processes import wait_until
from tests.support.supervisor import PREFIX
from tests.support.web import INSECURE_HOST, WebDaemon, click_button, open_card, open_view, wait_for_poll

SPY_ON_MICROPHONE = """
const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (constraints) => {
  const stream = await getUserMedia(constraints);
  window.track = stream.getAudioTracks()[0];
  return stream;
};
"""


def start_enrollment(page, name, mode):
    click_button(page, "Add a person")
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label(re.compile(mode)).check()
    click_button(page, "Start")


def test_browser_microphone_enrolls_behind_ingress(start_behind_ingress, supervisor, page):
    start_behind_ingress(source=None, microphone=False, keep_audio=False)
    page.context.add_cookies([{"name": "ingress_session", "value": "parent", "url": supervisor.url}])
    page.add_init_script(SPY_ON_MICROPHONE)
    page.goto(f"{supervisor.url}{PREFIX}/#recent")
    expect(page.get_by_role("main")).to_contain_text("“Keep recent audio” on the app")
    open_view(page, "Now")
    start_enrollment(page, "Bob", "This device")
    expect(page.get_by_role("dialog").locator(".levels .active").first).to_be_visible()
    click_button(page, "Cancel")
    wait_until(lambda: page.evaluate("track.readyState") == "ended", "the microphone's release")

    start_enrollment(page, "Bob", "This device")
    expect(page.get_by_role("dialog")).to_contain_text("Please put the kettle on")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile(r"(1[1-9]|[2-9]\d)\ss of 30"))
    settings = page.evaluate("track.getSettings()")
    assert [settings[key] for key in ("noiseSuppression", "echoCancellation", "autoGainControl")] == [False] * 3
    click_button(page, "Save")
    expect(page.get_by_text("Bob is enrolled")).to_be_visible()
    assert page.evaluate("track.readyState") == "ended"
    assert [Household().identify(load_clip(name)).speaker for name in ("john-2", "cori-1")] == ["Bob", None]
    open_view(page, "People")
    expect(open_card(page, "Bob")).to_contain_text("Recorded in a browser")


def test_plain_http_opens_the_devices_recorder(start_daemon, page):
    page.goto(WebDaemon(start_daemon).login_url.replace("127.0.0.1", INSECURE_HOST))
    assert not page.evaluate("isSecureContext")
    start_enrollment(page, "unknown", "This device")
    expect(page.get_by_role("dialog")).to_contain_text("Please put the kettle on")
    with page.expect_file_chooser() as chooser:
        page.get_by_label("Open the recorder").click()
    assert [chooser.value.element.get_attribute(name) for name in ("accept", "capture")] == ["audio/*", "user"]
    chooser.value.set_files(get_clip_path("john-enroll"))
    expect(page.get_by_role("alert")).to_contain_text("“unknown” cannot be a name")
    page.get_by_label("Name", exact=True).fill("Bob")  # the recording is not lost
    expect(page.get_by_role("alert")).to_have_count(0)
    click_button(page, "Save")
    expect(page.get_by_text("Bob is enrolled")).to_be_visible()


def test_guide_belongs_to_one_browser_and_survives_a_reload(start_daemon, create_page):
    web_daemon, page, other_page = WebDaemon(start_daemon), create_page(), create_page()
    page.goto(web_daemon.login_url)
    start_enrollment(page, "Bob", "A room")
    expect(page.get_by_text("Read this aloud")).to_be_visible()
    page.reload()
    expect(page.get_by_role("dialog", name="Listening to Bob")).to_be_visible()

    other_page.goto(web_daemon.login_url)
    start_enrollment(other_page, "Cy", "A room")
    expect(other_page.get_by_role("alert")).to_contain_text("Somebody else is being recorded")
    click_button(other_page, "Cancel")
    expect(other_page.get_by_role("dialog")).to_have_count(0)
    page.context.set_offline(True)  # so that the other browser is the first to see the result
    web_daemon.daemon.send_audio(join_clips("john-enroll", "john-1"))
    expect(other_page.get_by_text("Nobody is enrolled yet")).to_have_count(0)
    page.context.set_offline(False)
    expect(page.get_by_text("Bob is enrolled")).to_be_visible()
    expect(other_page.get_by_text("Bob is enrolled")).to_have_count(0)


def test_upload_offers_no_cancel_and_reports_a_repeated_file(enrolled_store, start_daemon, page, tmp_path):
    def upload_file(path):
        click_button(card, "Add speech")
        page.get_by_label("Use recordings").check()
        page.get_by_label("Files").set_input_files(path)
        click_button(page, "Start")

    def hold_route(route):
        held_routes.append(route)

    def assert_cannot_be_cancelled():
        wait_until(lambda: page.evaluate("1") and held_routes, "the upload")  # routes are handled during a call
        expect(page.get_by_role("button", name="Cancel")).to_be_disabled()
        for _ in range(3):
            page.keyboard.press("Escape")
        page.go_back()
        wait_for_poll(page)
        expect(page.get_by_role("dialog")).to_contain_text("can no longer be cancelled")
        held_routes.pop().continue_()

    page.goto(WebDaemon(start_daemon).login_url)
    open_view(page, "People")
    card, held_routes = open_card(page, "Bob"), []
    Household().export_to(tmp_path / "export.zip")
    path = shutil.copy(get_clip_path("john-1"), tmp_path / 'Bob\'s "best" `take`; é.opus')
    page.route(re.compile(r"v1/speakers\?"), hold_route, times=1)
    upload_file(path)
    assert_cannot_be_cancelled()
    expect(card).to_contain_text(f"Uploaded as {path.name}")
    upload_file(path)
    expect(page.get_by_text("Nothing was added: Bob has that already.")).to_be_visible()

    click_button(page, "Import")
    page.get_by_label("A file that edged exported").set_input_files(path)
    click_button(page.get_by_role("dialog"), "Import")
    expect(page.get_by_role("alert")).to_have_text(f"{path.name}: This file is damaged, or was not made by edged.")
    page.get_by_label("A file that edged exported").set_input_files(tmp_path / "export.zip")
    page.get_by_label("Replace anyone").check()
    page.route(re.compile(r"v1/import\?"), hold_route, times=1)
    click_button(page.get_by_role("dialog"), "Import")
    click_button(page, "Replace")
    assert_cannot_be_cancelled()
    expect(card).to_contain_text("1 recording")
