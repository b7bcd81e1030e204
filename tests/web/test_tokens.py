"""`edged tokens`, and what each kind of token may do."""

import pytest

from edged.errors import EdgedError
from edged.store.store import Store
from edged.web.tokens import create_token, find_token, list_tokens
from tests.support.processes import parse_json_lines, run_edged

ADMIN_ROUTES = ("POST /v1/speakers?name=Cy", "DELETE /v1/speakers/0", "GET /v1/export", "POST /v1/import")
SOURCE_ROUTES = ("POST /v1/commands/hints", "POST /v1/commands/lookup")


def test_token_is_stored_hashed_and_works_until_revoked(api, data_dir):
    secret = run_edged("tokens", "create", "--source", "Front door", "door").stdout.removesuffix("\n")
    info = api.send_request("GET /v1/info", token=secret).body
    assert info["token"] == {"name": "door", "admin": False, "source": "Front door"}
    listing = run_edged("tokens", "list", "--json")
    assert [token["name"] for token in parse_json_lines(listing)] == ["plain", "source", "admin", "door"]
    files = [path for path in data_dir.rglob("*") if path.is_file()]
    assert secret not in listing.stdout and not any(secret.encode() in path.read_bytes() for path in files)
    assert (data_dir / "tokens.json").stat().st_mode & 0o077 == 0

    run_edged("tokens", "revoke", "door")
    response = api.send_request("GET /v1/info", token=secret)
    assert (response.status, response.body["code"]) == (401, "unauthorized")
    assert response.headers["WWW-Authenticate"] == "Bearer"
    assert "no token named" in run_edged("tokens", "revoke", "door", expected_status=2).stderr
    api.daemon.stop()
    assert secret not in api.daemon.read_log()
    api.restart()
    assert api.send_request("GET /v1/info").body["id"] == info["id"]


def test_each_token_has_only_its_permissions(api):
    def get_statuses(routes, token):
        return {api.send_request(route, token=token).status for route in routes}

    everything = (*ADMIN_ROUTES, *SOURCE_ROUTES, "GET /v1/speakers", "GET /v1/commands", "GET /metrics")
    assert get_statuses(everything, None) == get_statuses(everything, "edged_unknown") == {401}
    assert get_statuses((*ADMIN_ROUTES, *SOURCE_ROUTES, "GET /v1/speakers"), "plain") == {403}
    assert get_statuses(ADMIN_ROUTES, "source") == get_statuses(SOURCE_ROUTES, "admin") == {403}
    assert get_statuses(["POST /api/recent"], "admin") == {401}
    speakers = api.send_request("GET /v1/speakers", token="source").body["speakers"]
    assert [(speaker["name"], set(speaker)) for speaker in speakers] == [
        (name, {"id", "name", "ignored"}) for name in ("Ann", "Bob")
    ]


@pytest.mark.parametrize(
    ("name", "source", "expected_error"),
    [("taken", None, "exists"), ("", None, "1 to 64"), ("a", "x/y", "1 to 64"), ("a", "proxy", "Wyoming")],
)
def test_invalid_token_is_not_created(data_dir, name, source, expected_error):
    secret = create_token(store := Store(data_dir), "taken")
    with pytest.raises(EdgedError, match=expected_error):
        create_token(store, name, source=source)
    assert list_tokens(store) == [find_token(store, secret)]
