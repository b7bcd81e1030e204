"""What the page shows after a failed request, a removal or a new secret."""

import pytest
from playwright.sync_api import expect

from edged import Household
from edged.web.secret import create_secret
from tests.support.web import WebDaemon, click_button, open_card, open_view, wait_for_poll

SPY_ON_PLAYBACK = """
const play = HTMLMediaElement.prototype.play;
HTMLMediaElement.prototype.play = function () {
  Object.assign((window.audio = this), { loop: true });
  return play.call(this);
};
"""


@pytest.fixture
def web_daemon(enrolled_store, start_daemon, page):
    web_daemon = WebDaemon(start_daemon, keep_audio=False)
    page.add_init_script(SPY_ON_PLAYBACK)
    page.goto(web_daemon.login_url)
    open_view(page, "People")
    return web_daemon


def test_failed_saves_revert_and_errors_end_with_their_cause(web_daemon, page):
    card = open_card(page, "Ann")
    slider, checkbox = card.get_by_label("Strictness"), card.get_by_label("Ignore this voice")
    slider.scroll_into_view_if_needed()
    box = slider.bounding_box()
    assert box["height"] >= 44
    slider.tap(position={"x": box["width"] - 2, "y": box["height"] - 2})
    expect(card).to_contain_text("Stricter, +3")
    wait_for_poll(page)

    page.context.set_offline(True)
    expect(page.get_by_role("banner")).to_contain_text("edged is not answering")
    slider.press("ArrowLeft")
    checkbox.click()
    expect(page.get_by_role("alert")).to_have_text("edged is not answering.")
    expect(slider).to_have_value("3")
    expect(checkbox).not_to_be_checked()
    click_button(card, "Rename")
    click_button(page.get_by_role("dialog"), "Rename")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_have_text("edged is not answering.")
    page.context.set_offline(False)
    expect(page.get_by_text("edged is not answering")).to_have_count(0)

    page.set_viewport_size({"width": 390, "height": 330})  # as above a phone's keyboard
    page.get_by_role("dialog").get_by_label("Name").fill("bob")
    click_button(page.get_by_role("dialog"), "Rename")
    expect(error := page.get_by_role("alert")).to_have_text(
        "bob is already enrolled. If that is the same person, use Merge."
    )
    expect(error).to_be_in_viewport(ratio=1)
    cancel_box = page.get_by_role("button", name="Cancel").bounding_box()
    assert sum(error.bounding_box()[key] for key in ("y", "height")) <= cancel_box["y"]


def test_removal_stops_playback_and_only_a_valid_link_replaces_the_secret(web_daemon, page, tmp_path):
    click_button(open_card(page, "Bob"), "Play")
    page.wait_for_function("() => window.audio?.paused === false")
    Household().remove("Bob")
    page.wait_for_function("() => window.audio.paused")

    page.goto(f"{web_daemon.url}#key=an-old-secret")
    wait_for_poll(page)
    page.reload()
    open_view(page, "Recent")
    expect(page.locator(".banner")).to_contain_text(f"under [review] in {tmp_path / 'config/edged/edged.toml'}")

    open_view(page, "People")
    click_button(open_card(page, "Ann"), "Rename")
    expect(page.get_by_role("dialog", name="Rename Ann")).to_be_visible()
    secret = create_secret(Household().store)
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert "Ann" not in page.content()
    page.get_by_label("paste the link").fill(web_daemon.login_url)
    click_button(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("That link is not valid")
    page.get_by_label("paste the link").fill(secret)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Ann")).to_be_visible()
