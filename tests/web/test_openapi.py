"""Holds the server to `openapi.json`."""

import asyncio
import json

import hypothesis
import jsonschema_rs
import schemathesis
from schemathesis.specs.openapi.checks import positive_data_acceptance

from edged.cli.daemon_factory import RunOptions, create_service
from edged.store.store import Store
from edged.web.errors import STATUS_BY_CODE
from edged.web.server import WebServer
from edged.web.service_api import OPENAPI_FILE
from edged.web.tokens import create_token
from tests.support.audio import get_clip_path, load_clip
from tests.support.http_api import encode_form, send_audio, send_transcript

JOB_OPERATIONS = ("POST /v1/speakers", "POST /v1/import", "GET /v1/export")  # each request starts a process


def forbid_unlisted_keys(value):
    """Clients must tolerate new keys, but the server must send none that the file omits."""
    if not isinstance(value, dict):
        return value
    closed = {key: forbid_unlisted_keys(item) for key, item in value.items()}
    return closed | {"additionalProperties": False} if "properties" in value else closed


def load_document():
    document = json.loads(OPENAPI_FILE.read_bytes())
    document["components"]["schemas"] = forbid_unlisted_keys(document["components"]["schemas"])
    return document


def test_file_has_every_route_and_error_code(enrolled_store):
    settings = enrolled_store.with_changes(microphone=False, web={"listen": "127.0.0.1:1"})
    service, document = create_service(settings, RunOptions(None, False, False, False)), load_document()
    (server,) = [component for component in service._components if isinstance(component, WebServer)]
    served = {(route.method.lower(), route.resource.canonical) for route in server._app.router.routes()}
    described = {(method, path) for path, operations in document["paths"].items() for method in operations}
    assert {(method, path) for method, path in served if path.startswith("/v1")} == described
    assert document["components"]["schemas"]["Error"]["properties"]["code"]["enum"] == list(STATUS_BY_CODE)
    schemathesis.openapi.from_dict(document).validate()


def test_generated_requests_get_described_responses(api, data_dir, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    headers = api.get_headers(create_token(Store(data_dir), "both", admin=True, source="fuzzer"))
    assert api.send_request("GET /v1/openapi.json").body == json.loads(OPENAPI_FILE.read_bytes())

    def check_operation(operation, mode):
        max_examples = 3 if operation.label in JOB_OPERATIONS else 15

        @hypothesis.settings(
            max_examples=max_examples,
            derandomize=True,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(operation.as_strategy(generation_mode=mode))
        def check_case(case):
            # Random bytes fit the schema of an audio file, and are rightly refused.
            is_upload = operation.method == "post" and not operation.path.startswith("/v1/commands")
            excluded = [positive_data_acceptance] if is_upload or operation.path == "/v1/commands" else []
            case.call_and_validate(f"http://{api.address}", headers=headers, excluded_checks=excluded, timeout=60)

        check_case()

    for result in schemathesis.openapi.from_dict(load_document()).get_all_operations():
        check_operation(operation := result.ok(), schemathesis.GenerationMode.POSITIVE)
        if operation.query or operation.path.startswith("/v1/commands/"):
            check_operation(operation, schemathesis.GenerationMode.NEGATIVE)


def test_successful_responses_match_their_schemas(api):
    document, clip = load_document(), get_clip_path("john-1")

    def validate(schema, value):
        jsonschema_rs.validate(schema | {"components": document["components"]}, value)

    def check_route(route, token="admin", **options):
        method, path = route.partition("?")[0].split()
        response = api.send_request(route, token=token, **options)
        assert response.status == 200, response.body
        content = document["paths"][path][method.lower()]["responses"]["200"]["content"]
        validate(content["application/json"]["schema"], response.body)

    for route in ("POST /v1/identify", "POST /v1/verify?speaker=Bob", "POST /v1/embeddings", "POST /v1/diarize"):
        check_route(route, **encode_form(clip))
    check_route("POST /v1/compare", **encode_form(clip, clip))
    check_route("POST /v1/identify?text=hello&satellite=s", "source", body=clip.read_bytes())
    check_route("POST /v1/commands/lookup", "source", body={"text": "hello", "asker": "test"})
    check_route("POST /v1/speakers?name=Cy", **encode_form(get_clip_path("cori-enroll")))
    check_route("POST /v1/import", body=api.send_request("GET /v1/export?name=Cy", token="admin").body)
    for token in ("source", "admin"):
        check_route("GET /v1/speakers", token)

    async def exchange_messages():
        async with api.connect() as socket, api.connect() as other_socket:
            messages = [await send_audio(socket, load_clip("john-1")), await send_transcript(socket, "hello")]
            return *messages, await send_transcript(other_socket, "too early")

    names = ("DecisionMessage", "DecisionMessage", "ErrorMessage")
    for name, message in zip(names, asyncio.run(exchange_messages()), strict=True):
        validate({"$ref": f"#/components/schemas/{name}"}, message)
