"""Visits every tab and dialog of the page, in any language, and checks each with axe-core."""

import json

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from edged import Household
from edged.web.server import STATIC_DIRECTORY
from tests.support.adaptation import make_day
from tests.support.audio import get_clip_path, join_clips
from tests.support.web import INSECURE_HOST, WebDaemon, click_button, locate_decision, open_card, open_view

PHONE, DESKTOP = {"width": 390, "height": 800}, {"width": 1200, "height": 800}


def find_serious_violations(page):
    """Returns axe-core's serious and critical findings."""
    violations = Axe().run(page).response["violations"]
    return [
        (violation["id"], node["html"][:200], node["failureSummary"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]


def visit_screens(start_daemon, page, language):
    """Starts a daemon on the store of Ann and Bob, and yields a name while `page` shows each screen."""
    catalog = json.loads((STATIC_DIRECTORY / "locales" / f"{language}.json").read_text())

    def click(key, scope=page, **values):
        click_button(scope, catalog[key].format(**values))

    def close_dialog():
        count = page.locator("dialog").count()
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_have_count(count - 1)

    def start_recording():
        click("enroll.title")
        page.get_by_label(catalog["field.name"], exact=True).fill("Cy")
        page.get_by_label(catalog["mode.device"]).check()
        click("enroll.submit")

    web_daemon = WebDaemon(start_daemon)
    stranger, member, *_ = web_daemon.send_clips("cori-1", "john-1", "cori-2", "john-2", "ljspeech-1")
    page.goto(web_daemon.url)
    expect(page.get_by_role("heading", name=catalog["signin.title"])).to_be_visible()
    assert page.evaluate("document.documentElement.lang") == language
    yield "sign-in"
    page.goto(web_daemon.login_url)
    expect(page.get_by_role("button", name=catalog["now.mute"])).to_be_visible()
    yield "now"

    open_view(page, catalog["tab.recent"])
    expect(locate_decision(page, stranger)).to_be_visible()
    web_daemon.send_clips("cori-1")
    expect(page.locator("button.update")).to_be_enabled()
    yield "recent"
    click("recent.not_name", locate_decision(page, member), name="Bob")
    page.get_by_label(catalog["teach.new"], exact=True).fill("Cy")
    click("teach.submit")
    expect(page.get_by_role("alert")).to_be_visible()
    yield "teach-with-error"
    click("ignore.title")
    yield "ignore"
    close_dialog()
    locate_decision(page, stranger).get_by_role("button").first.click()
    expect(page.get_by_role("dialog")).to_be_visible()
    yield "force"
    click("force.add")
    expect(page.locator("#toasts").get_by_role("button", name=catalog["action.undo"])).to_be_visible()
    yield "taught"

    open_view(page, catalog["tab.people"])
    card = open_card(page, "Ann")
    expect(card).to_contain_text(catalog["strictness.title"])
    yield "people"
    for key in ("action.rename", "action.merge", "action.remove", "recording.move", "recording.remove"):
        click(key, card)
        yield key.replace(".", "-")
        close_dialog()
    click("action.import")
    yield "import"
    page.locator("[type=file]").set_input_files(get_clip_path("cori-1"))
    page.get_by_label(catalog["import.replace"]).check()
    click("action.import", page.get_by_role("dialog"))
    yield "import-replace"
    close_dialog()
    close_dialog()
    web_daemon.daemon.send_audio(make_day("john", count=9))
    click("action.reset", open_card(page, "Bob"))
    yield "reset"
    close_dialog()
    click("enroll.title")
    page.get_by_label(catalog["field.name"], exact=True).fill("Cy")
    page.get_by_label(catalog["mode.files"]).check()
    page.get_by_label(catalog["enroll.files"], exact=True).set_input_files(get_clip_path("cori-1"))
    yield "enroll-files"
    page.get_by_label(catalog["mode.source"]).check()
    yield "enroll-source"
    click("enroll.submit")
    expect(page.locator("blockquote")).to_be_visible()
    yield "guide"
    web_daemon.daemon.send_audio(join_clips(*["john-1"] * 9))  # a repeated phrase is refused
    expect(page.get_by_role("button", name=catalog["force.add"])).to_be_visible()
    yield "guide-refused"
    close_dialog()
    start_recording()
    expect(page.locator(".levels .active").first).to_be_visible()
    yield "browser-microphone"
    close_dialog()

    open_view(page, catalog["tab.health"])
    expect(page.get_by_role("img", name=catalog["result.passed"], exact=True).first).to_be_visible()
    yield "health"
    page.goto(web_daemon.login_url.replace("127.0.0.1", INSECURE_HOST))
    open_view(page, catalog["tab.people"])
    start_recording()
    yield "device-recorder"
    page.locator("[type=file]").set_input_files(get_clip_path("cori-1"))
    expect(page.get_by_role("alert")).to_be_visible()
    yield "recording-too-short"
    close_dialog()
    for name in ("Ann", "Bob"):
        Household().remove(name)
    open_view(page, catalog["tab.now"])
    expect(page.get_by_role("heading", name=catalog["people.empty_title"])).to_be_visible()
    yield "empty-store"
