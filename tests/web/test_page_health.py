"""Health and Now follow the daemon's problems."""

import json
import re
from contextlib import closing

from playwright.sync_api import expect

from edged_tools.fakes.rtsp import FakeCamera
from tests.support.audio import make_silence
from tests.support.web import WebDaemon, open_view


def locate_failures(page):
    return page.get_by_role("listitem").filter(has=page.get_by_role("img", name="Failed")).get_by_role("heading")


def test_health_follows_the_broker_and_the_store(enrolled_store, start_daemon, broker, page, data_dir):
    web_daemon = WebDaemon(start_daemon, source=None, microphone=False)
    page.goto(web_daemon.login_url)
    open_view(page, "Health")
    expect(page.get_by_text("Everything is in order.")).to_be_visible()
    broker.stop()
    expect(page.get_by_text("1 thing to fix.")).to_be_visible()
    with page.expect_response("**/api/doctor"):
        page.get_by_role("button", name="Check again").click()
    expect(locate_failures(page)).to_have_text(["Broker"])
    open_view(page, "Now")
    expect(page.get_by_role("alert")).to_contain_text("Messages are not reaching the broker")
    page.get_by_role("link", name="See Health").click()
    broker.start()
    expect(page.get_by_text("Everything is in order.")).to_be_visible()

    with web_daemon.daemon.keep_suspended():  # it would create the missing directory
        (data_dir / "speakers").rename(data_dir / "moved")
        (data_dir / "speakers").symlink_to("speakers")  # unlike a lack of permission, a loop also stops root
    page.reload()
    expect(page.get_by_role("main")).to_contain_text("Something in the data directory cannot be read")
    expect(locate_failures(page)).to_have_text(["Stored voices"])
    open_view(page, "People")
    expect(page.get_by_role("heading", name="The stored voices cannot be read")).to_be_visible()
    with web_daemon.daemon.keep_suspended():
        (data_dir / "speakers").unlink()
        (data_dir / "moved").rename(data_dir / "speakers")
    expect(page.get_by_role("heading", name="Ann")).to_be_visible()

    (data_dir / "damaged").write_bytes(b"not a zip file")
    (data_dir / "damaged").replace(next((data_dir / "speakers").glob("ann-*.zip")))
    expect(page.get_by_text(re.compile("1 person.s file is damaged"))).to_be_visible()
    open_view(page, "Health")
    expect(locate_failures(page)).to_have_text(["Stored voices"])


def test_camera_without_audio_has_words_and_one_row(enrolled_store, start_daemon, page):
    with closing(FakeCamera(make_silence(1))) as camera:
        camera.media = "video 0 RTP/AVP 96", "H264/90000"
        sources = json.dumps([{"name": "porch", "url": camera.url}])
        page.goto(WebDaemon(start_daemon, source=None, microphone=False, sources=sources).login_url)
        expect(page.get_by_role("region", name="porch")).to_contain_text("The camera sends no sound")
        open_view(page, "Health")
        expect(page.get_by_role("img", name="Passed").first).to_be_visible()
        expect(locate_failures(page)).to_have_text(["porch"])
