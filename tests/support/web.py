"""A daemon that serves the web page, and a Chromium browser to drive it."""

import json
import shutil
import socket
import urllib.error
import urllib.request
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from edged.household import Household
from edged.web.secret import build_login_url, get_or_create_secret
from tests.support.audio import get_clip_path, join_clips
from tests.support.processes import TIMEOUT_S, parse_json_lines, run_edged, wait_until

INSECURE_HOST = "edged.test"  # unlike a loopback address, it is no secure context

expect.set_options(timeout=1000 * TIMEOUT_S)


@contextmanager
def launch_chromium(hosts="127.0.0.*", microphone_wav=None):
    """Yields a headless browser that can resolve only the pattern `hosts`, and `INSECURE_HOST` as 127.0.0.1.

    Its microphone, which needs no permission, plays the file `microphone_wav` in a loop.
    """
    with sync_playwright() as playwright:
        rules = f"MAP {INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE {hosts}"
        flags = ["--disable-background-networking", "--no-proxy-server", f"--host-resolver-rules={rules}"]
        if microphone_wav:
            flags += ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
            flags += [f"--use-file-for-fake-audio-capture={microphone_wav}"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser
        browser.close()


def click_button(scope, name):
    """Clicks the last button in `scope` that is called `name`."""
    button = scope.get_by_role("button", name=name, exact=True).last
    expect(button).not_to_have_attribute("aria-busy", "true")  # a busy button ignores a click
    button.click()


def open_view(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def open_card(page, name):
    """Expands the card of the speaker `name` on People, and returns it."""
    card = page.locator("details", has=page.get_by_role("heading", name=name, exact=True))
    card.locator("summary").click()
    return card


def locate_decision(page, decision):
    return page.locator(f"[data-utterance='{decision['utterance']}']")


def show_decision(page, decision):
    """Presses Recent's button for new rows until `decision` has a row, and returns that row."""
    row, button = locate_decision(page, decision), page.locator("button.update:enabled")
    wait_until(lambda: row.count() or (button.count() and button.click()), "the decision's row")
    return row


def wait_for_poll(page):
    """Returns once the page has rendered a poll that began after this call."""
    for _ in range(2):
        with page.expect_request("**/api/now"):
            pass


def enroll_from_file(page, url, name, clip_name):
    """Enrolls the demo clip `clip_name` as `name` through the page at `url`, then closes `page`."""
    page.goto(url)
    page.get_by_role("link", name="People").click()
    page.get_by_role("button", name="Add a person").last.click()
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Use recordings").check()
    page.get_by_label("Files").set_input_files(get_clip_path(clip_name))
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()
    page.close()


class WebDaemon:
    """A daemon that serves the page, and an API client. `start_daemon` is the fixture; keywords are settings."""

    def __init__(self, start_daemon, keep_audio=True, **settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            listen = f"127.0.0.1:{probe.getsockname()[1]}"
        self.url = f"http://{listen}/"
        settings |= {"review__keep_audio": True} if keep_audio else {}
        self._start_daemon = lambda: start_daemon(web__listen=listen, **settings)
        self.restart()
        self.secret = get_or_create_secret(Household().store)
        self.login_url = build_login_url(listen, self.secret)

    def restart(self):
        self.daemon = self._start_daemon()
        wait_until(lambda: "the page is on" in self.daemon.read_log(), "the page")

    def post(self, path, body=None, secret=None, headers=None, url=None):
        """Posts to `api/<path>`, and returns the status and the body, parsed if JSON. `secret=False` sends none."""
        data = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
        headers = ({} if secret is False else {"X-Edged-Key": secret or self.secret}) | (headers or {})
        request = urllib.request.Request(f"{url or self.url}api/{path}", data, headers)
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=TIMEOUT_S)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            is_json = "json" in response.headers["Content-Type"]
            return response.status, json.load(response) if is_json else response.read()

    def get_history(self):
        return self.post("recent")[1]["decisions"]

    def wait_for_training(self):
        wait_until(lambda: not self.post("now", {"levels": False})[1]["learning"], "training to finish")

    def send_clips(self, *names):
        """Sends the clips `names` as audio, and returns the new decisions once there is at least one per clip."""
        self.wait_for_training()
        old_ids = {decision["utterance"] for decision in self.get_history()}
        self.daemon.send_audio(join_clips(*names))

        def get_new_decisions():
            decisions = [decision for decision in self.get_history() if decision["utterance"] not in old_ids]
            return decisions if len(decisions) >= len(names) else None

        return wait_until(get_new_decisions, "a decision for each clip")


def list_speakers():
    """Returns the output of `edged speakers --json`, by name."""
    return {entry["speaker"]: entry for entry in parse_json_lines(run_edged("speakers", "--json"))}
