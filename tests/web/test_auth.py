"""Authentication behind Home Assistant's ingress, which is simulated at 127.0.0.2."""

import pytest
from playwright.sync_api import expect

from tests.support.supervisor import PREFIX


@pytest.fixture
def web_daemon(enrolled_store, start_behind_ingress):
    return start_behind_ingress()


def test_only_admins_through_ingress_need_no_secret(web_daemon, supervisor):
    def get_status(user, secret="none"):
        headers = {"Cookie": f"ingress_session={user}"} if user else {}
        return web_daemon.post("about", secret=secret, headers=headers, url=f"{supervisor.url}{PREFIX}/")[0]

    supervisor.groups_by_user |= {"spaced": "system-users, system-admin", "similar": "system-admins", "groupless": ""}
    assert [get_status(user) for user in ("owner", "parent", "spaced")] == [200] * 3
    assert [get_status(user) for user in ("child", "similar", "groupless", "headerless", None)] == [403] * 5
    assert get_status("parent", secret=False) == 401  # a cross-site form has the cookie but not the header
    forged_headers = {"X-Remote-User-Groups": "system-admin", "X-Forwarded-For": "127.0.0.2"}
    assert web_daemon.post("about", secret="none", headers=forged_headers)[0] == 401
    assert web_daemon.post("about")[0] == 200
    supervisor.groups_by_user["parent"] = "system-users"
    assert get_status("parent") == 403


def test_non_admin_sees_the_reason_and_admin_sees_the_speakers(web_daemon, supervisor, page, data_dir):
    page.context.add_cookies([{"name": "ingress_session", "value": "child", "url": supervisor.url}])
    page.goto(f"{supervisor.url}{PREFIX}/#people")
    expect(page.get_by_role("main")).to_contain_text("This page is for Home Assistant\u2019s administrators.")
    page.context.add_cookies([{"name": "ingress_session", "value": "parent", "url": supervisor.url}])
    expect(page.get_by_role("heading", name="Ann")).to_be_visible()
    (data_dir / "web.json").write_text("damaged")
    page.reload()
    expect(page.get_by_role("heading", name="Ann")).to_be_visible()
    assert "web.json is damaged" in web_daemon.post("about")[1]["error"]
