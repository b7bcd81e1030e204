"""The page's long checks: `pytest -rP tests/web/check_page.py`. With $SCREENSHOTS, it saves each screen there."""

import os
from itertools import product

import pytest
from playwright.sync_api import expect

from tests.support.page_tour import DESKTOP, PHONE, find_serious_violations, visit_screens
from tests.support.touch import Finger, keep_talking, track_movement
from tests.support.web import WebDaemon, open_view

STILL_S, MAX_MOVEMENT_PX = 30, 2
PRESS_COUNT, BATCH_COUNT = 200, 5


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_rows_stay_still_and_every_press_arrives(enrolled_store, start_daemon, create_page, viewport):
    web_daemon, page = WebDaemon(start_daemon), create_page(viewport=viewport, is_mobile=viewport is PHONE)
    web_daemon.send_clips(*(f"{voice}-{n}" for n in (1, 2) for voice in ("cori", "john", "ljspeech")))
    page.goto(web_daemon.login_url)
    open_view(page, "Recent")
    expect(page.locator("[data-utterance]").first).to_be_visible()
    with keep_talking(web_daemon.daemon):
        get_movement = track_movement(page, "main :is(li, button)")
        page.wait_for_timeout(1000 * STILL_S)
        print(movement := get_movement(), page.locator("button.update").inner_text())
        assert movement["maxPx"] <= MAX_MOVEMENT_PX
        assert movement["replacedCount"] == 0
        finger = Finger(page)
        for _ in range(BATCH_COUNT):  # at this rate, the daemon keeps a row's audio for only two minutes
            page.locator("button.update").click()
            finger.press_rows(PRESS_COUNT // 2 // BATCH_COUNT)
        open_view(page, "Now")
        finger.press_mute(PRESS_COUNT // 2)


@pytest.mark.parametrize("language", ["en", "de", "es", "fr"])
def test_every_screen_passes_axe_at_both_widths_in_both_themes(enrolled_store, start_daemon, create_page, language):
    page, violations = create_page(locale=language), {}
    for screen in visit_screens(start_daemon, page, language):
        for viewport, theme in product([DESKTOP, PHONE], ["light", "dark"]):
            page.set_viewport_size(viewport)
            page.emulate_media(color_scheme=theme)
            name = f"{language}-{viewport['width']}-{theme}-{screen}"
            violations[name] = find_serious_violations(page)
            if directory := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=f"{directory}/{name}.png")
    print(len(violations), "screens")
    assert not {name: found for name, found in violations.items() if found}
