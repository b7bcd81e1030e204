from contextlib import closing
from functools import partial

import pytest

from edged.store.store import Store
from tests.support.audio import load_trimmed_clip, write_wav
from tests.support.http_api import ApiDaemon
from tests.support.processes import TIMEOUT_S
from tests.support.supervisor import FakeSupervisor
from tests.support.web import INSECURE_HOST, WebDaemon, launch_chromium

INGRESS_ADDRESS = "127.0.0.2"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """A browser whose microphone plays Bob's enrollment clip."""
    wav_path = write_wav(tmp_path_factory.mktemp("browser") / "microphone.wav", load_trimmed_clip("john-enroll"))
    with launch_chromium(microphone_wav=wav_path) as browser:
        yield browser


@pytest.fixture
def create_page(browser):
    """A function that opens a page in a new profile, by default a phone's. Its keywords are `new_context` options.

    The test fails on any script error, and on any request to another host.
    """
    contexts, errors = [], []

    def check_request(request):
        if "://127.0.0." not in request.url and f"://{INSECURE_HOST}" not in request.url:
            errors.append(request.url)

    def open_page(**options):
        defaults = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "locale": "en-GB"}
        contexts.append(context := browser.new_context(**defaults | options))
        context.set_default_timeout(1000 * TIMEOUT_S)
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("request", check_request)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def page(create_page):
    return create_page()


@pytest.fixture
def supervisor(tmp_path):
    with closing(FakeSupervisor(tmp_path, INGRESS_ADDRESS)) as supervisor:
        yield supervisor


@pytest.fixture
def start_behind_ingress(start_daemon, supervisor):
    """A function that starts a `WebDaemon` behind the ingress of `supervisor`. Its keywords are settings."""

    def start_web_daemon(**settings):
        web_daemon = WebDaemon(start_daemon, web__ingress=INGRESS_ADDRESS, **settings)
        supervisor.page_url = web_daemon.url.rstrip("/")
        return web_daemon

    return start_web_daemon


@pytest.fixture
def start_api(enrolled_store, start_daemon):
    """A function that starts an `ApiDaemon` on `enrolled_store`. Its keywords are settings."""
    return partial(ApiDaemon, start_daemon, Store(enrolled_store.data_dir))


@pytest.fixture
def api(start_api):
    return start_api()
