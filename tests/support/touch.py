"""Measures whether the page holds still, with touch input while people talk."""

import itertools
import random
import threading
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect

from edged.audio import RATE_HZ
from tests.support.audio import load_trimmed_clip, make_silence

UTTERANCE_INTERVAL_S = 1.0
UTTERANCE_SAMPLES = 2 * RATE_HZ
PRESSED_ROW_COUNT = 20
REACTION_MS, CONTACT_MS = (0, 500), (30, 150)  # ranges: from aiming to the touch, and from the touch to its end

_TRACK_MOVEMENT = """selector => {
  const starts = new Map([...document.querySelectorAll(selector)].map((item) => [item, item.getBoundingClientRect()]));
  const result = (window.movement = { elementCount: starts.size, maxPx: 0, replacedCount: 0 });
  const measure = () => {
    result.replacedCount = [...starts.keys()].filter((item) => !item.isConnected).length;
    for (const [item, start] of starts) {
      const { x, y } = item.getBoundingClientRect();
      if (item.isConnected) result.maxPx = Math.max(result.maxPx, Math.hypot(x - start.x, y - start.y));
    }
    requestAnimationFrame(measure);
  };
  measure();
}"""


@contextmanager
def keep_talking(daemon):
    """Sends `daemon` an utterance of a member or a stranger every `UTTERANCE_INTERVAL_S`."""
    clips = [load_trimmed_clip(f"{voice}-{n}") for n in (1, 2) for voice in ("cori", "john", "ljspeech")]
    stopped = threading.Event()

    def send_utterances():
        for clip in itertools.cycle(clips):
            daemon.send_audio(np.concatenate([make_silence(0.3), clip[:UTTERANCE_SAMPLES], make_silence(0.8)]))
            if stopped.wait(UTTERANCE_INTERVAL_S):
                return

    (thread := threading.Thread(target=send_utterances)).start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def track_movement(page, selector):
    """Follows the elements that match `selector` in every frame. Returns a function that returns the result so far."""
    page.evaluate(_TRACK_MOVEMENT, selector)
    return lambda: page.evaluate("movement")


class Finger:
    """Presses by coordinates, as a person does: it aims first, and touches a random time later."""

    def __init__(self, page):
        self._page, self._session, self._random = page, page.context.new_cdp_session(page), random.Random(0)

    def press(self, control):
        control.evaluate("control => control.scrollIntoView({ block: 'center' })")
        box = control.bounding_box()
        point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        self._page.wait_for_timeout(self._random.uniform(*REACTION_MS))
        self._session.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [point]})
        self._page.wait_for_timeout(self._random.uniform(*CONTACT_MS))
        self._session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def press_rows(self, count):
        """Presses Play or "This was" in `count` of Recent's first rows, and asserts that each request names that row.

        Teaching requests are answered here, so that the store stays the same.
        """
        result = {"name": "nobody", "added": {}, "details": []}
        self._page.route("**/api/teach", lambda route: route.fulfill(json=result))
        rows = self._page.locator("[data-utterance]")
        utterances = rows.evaluate_all("rows => rows.map((row) => row.dataset.utterance)")[:PRESSED_ROW_COUNT]
        for utterance in self._random.choices(utterances, k=count):
            row = self._page.locator(f"[data-utterance='{utterance}']")
            teach_button, play_button = (row.get_by_role("button", name=name) for name in ("This was", "Play"))
            if teach_button.count():
                control, path, expected_body = teach_button, "teach", {"utterances": [utterance]}
            else:
                control, path, expected_body = play_button, "play_recent", {"utterance": utterance}
            assert control.is_enabled(), "the row's audio was evicted"
            with self._page.expect_request(f"**/api/{path}") as request:
                self.press(control)
            assert expected_body.items() <= request.value.post_data_json.items()
            expect(control).to_have_attribute("aria-busy", "false")
            control.evaluate("button => button.ariaPressed === 'true' && button.click()")  # stops the playback

    def press_mute(self, count):
        """Presses Mute and Unmute `count` times in all, and asserts that the daemon follows each press."""
        for label, next_label in itertools.islice(itertools.cycle([("Mute", "Unmute"), ("Unmute", "Mute")]), count):
            self.press(self._page.get_by_role("button", name=label, exact=True))
            expect(self._page.get_by_role("button", name=next_label, exact=True)).to_be_visible()
