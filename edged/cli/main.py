"""The entry point of `edged`, and its table of subcommands."""

from edged.cli import admin, diarize, doctor, enroll, identify, model, run, speakers, tokens
from edged.cli.options import create_app, run_app

app = create_app("Hears who is speaking and says so over MQTT.")
app.command("enroll")(enroll.enroll_speaker)
app.command("identify")(identify.identify_files)
app.command("verify")(identify.verify_file)
app.command("compare")(identify.compare_files)
app.command("diarize")(diarize.diarize_file)
app.command("run")(run.start_daemon)
app.command("monitor")(admin.monitor_daemon)
app.command("recent")(enroll.list_recent_decisions)
app.command("teach")(enroll.teach_utterances)
app.command("web")(admin.print_login_url)
app.command("devices")(admin.list_devices)
app.command("doctor")(doctor.run_doctor)
app.add_typer(speakers.app, name="speakers")
app.add_typer(tokens.app, name="tokens")
app.add_typer(model.app, name="model")
app.add_typer(admin.nodes_app, name="nodes")


def main() -> None:
    """Runs the subcommand that `sys.argv` names."""
    run_app(app, "edged")
