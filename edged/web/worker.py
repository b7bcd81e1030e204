"""The child process that runs one job of `JobRunner`."""

from dataclasses import asdict

from edged.config.settings import Settings
from edged.household import Household
from edged.messages import encode_messages
from edged.store.records import Origin
from edged.system.child_process import JsonObject, serve_job
from edged.system.terminal import cli_context, print_error


def _run_job(job: JsonObject) -> JsonObject:
    settings, arguments = Settings.from_dict(job["settings"]), job["arguments"]
    if job["name"] == "doctor":
        from edged.diagnostics.checks import run_checks

        findings = run_checks(settings, **arguments)
        return {"findings": [finding._asdict() | {"details": encode_messages(finding.text)} for finding in findings]}
    household, files = Household(settings), arguments.pop("files", {})
    if job["name"] == "enroll":
        result = household.enroll(arguments.pop("name"), files, origin=Origin(how="upload"), **arguments)
        return asdict(result) | {"details": encode_messages(*result.messages)}
    if job["name"] == "import":
        label, path = next(iter(files.items()))
        return {"names": list(household.import_from(path, label=label, **arguments))}
    with open(arguments["fd"], "wb") as file:
        return {"count": household.export_to(file, arguments["names"], on_damage=print_error)}


if __name__ == "__main__":
    with cli_context():
        serve_job(lambda job: [_run_job(job)])
