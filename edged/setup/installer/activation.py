"""The installer's second stage, run by the new version: activates that version, and rolls back a failed upgrade."""

import argparse
import os
import shutil
import signal
import sys
import time
import tomllib
from contextlib import suppress
from pathlib import Path

from edged.config.editing import apply_changes
from edged.config.settings import Settings
from edged.daemon.model_choice import ModelChoice
from edged.diagnostics.readiness import Readiness, get_readiness
from edged.errors import EdgedError
from edged.setup.installer import flags, paths
from edged.setup.installer.prompts import SetupWizard
from edged.setup.installer.settings_file import parse_settings
from edged.setup.installer.system import SERVICE, STOP_SIGNALS, USER, remove_paths, run_command, try_command
from edged.setup.model_selection import select_model
from edged.store.store import Store
from edged.system.files import read_password_file, read_text_file, write_atomically
from edged.system.terminal import cli_context, sanitize_text

MIN_UPTIME_S, READY_TIMEOUT_S, TRAINING_TIMEOUT_S = 5, 20, 1800
# As root, edged can read the user's files, and it writes to the store as the store's owner.
WRAPPER_SCRIPT = '#!/bin/sh\n[ "$(id -u)" = 0 ] || exec sudo "$0" "$@"\nexec {program} --config {settings} "$@"\n'


class Snapshot:
    """A backup for rollback, kept in `directory`. `sources` are files or directories, which need not exist."""

    def __init__(self, directory: Path, sources: list[Path]) -> None:
        self._directory = directory
        self._copies = {path.resolve(): directory / str(index) for index, path in enumerate(sources)}

    def create(self) -> None:
        """Copies the sources, replacing any earlier snapshot. A failure leaves no partial snapshot."""
        self.discard()
        self._directory.mkdir(0o700)
        try:
            for path, copy in self._copies.items():
                if path.exists():
                    run_command("cp", "--archive", "--reflink=auto", path, copy)
            os.sync()
        except BaseException:
            self.discard()
            raise

    def restore(self) -> None:
        """Restores the sources. Files added since `create` are deleted last, so a speaker is never absent meanwhile."""
        for path, copy in self._copies.items():
            if not copy.exists():
                remove_paths(path)
                continue
            run_command("cp", "--archive", "--remove-destination", "--no-target-directory", copy, path)
            remove_paths(*[entry for entry in path.rglob("*") if not os.path.lexists(copy / entry.relative_to(path))])
        os.sync()

    def discard(self) -> None:
        """Deletes the copies."""
        remove_paths(self._directory)


def _write_text(path: Path, text: str, mode: int) -> None:
    with write_atomically(path) as file:
        file.write(text.encode())
        os.fchmod(file.fileno(), mode)


def configure_model(settings_text: str, requested_model: str | None, is_first_install: bool) -> str:
    """Selects a model, and returns the TOML `settings_text` with its `model` key updated.

    Without `requested_model`, an existing installation keeps its model, unless its download of campplus had failed.
    """
    settings = parse_settings(settings_text)
    if requested_model is None:
        previous = ModelChoice.load(Store(settings.data_dir))
        if not (is_first_install or (previous and previous.missing)):
            return settings_text
        requested_model = settings.model if "model" in map(str.lower, tomllib.loads(settings_text)) else "auto"
    print("Choosing the model.")
    choice = select_model(settings, requested_model, "when the installer next runs; `--model hybrid` stops that")
    print(f"{str(choice)[0].upper()}{str(choice)[1:]}.")
    return apply_changes(settings_text, {"model": None if choice.missing else choice.model})


def _install_files(checkout: Path, settings_text: str, password: str) -> None:
    # The settings may contain a camera's password, so only root and the service may read their directory.
    run_command("install", "-d", "-g", USER, "-m", "750", paths.SETTINGS.parent)
    _write_text(paths.PASSWORD, password and f"{password}\n", 0o600)
    _write_text(paths.SETTINGS.resolve(), settings_text, 0o644)
    for wrapper in paths.WRAPPERS:
        program = paths.ACTIVE_VERSION / "bin" / wrapper.name
        _write_text(wrapper, WRAPPER_SCRIPT.format(program=program, settings=paths.SETTINGS), 0o755)
    _write_text(paths.UNIT, read_text_file(checkout / "systemd" / SERVICE), 0o644)
    paths.ACTIVE_VERSION.symlink_to(sys.prefix)
    run_command("systemctl", "daemon-reload")


def _start_service(settings: Settings) -> Readiness:
    """Returns the readiness `MIN_UPTIME_S` after training ends or, with blocking errors, up to `READY_TIMEOUT_S`."""
    if not try_command("systemctl", "restart", SERVICE):
        run_command("journalctl", "--no-pager", "--output=cat", "--lines=8", "--unit", SERVICE)
        raise EdgedError("the service did not start")
    start_s = training_end_s = time.monotonic()
    while True:
        readiness, now_s = get_readiness(settings), time.monotonic()
        if readiness.is_training:
            if now_s > start_s + TRAINING_TIMEOUT_S:
                raise EdgedError(f"the service did not finish learning the stored voices in {TRAINING_TIMEOUT_S} s")
            training_end_s = now_s
        elif now_s > training_end_s + (READY_TIMEOUT_S if readiness.blocking_errors else MIN_UPTIME_S):
            return readiness
        time.sleep(1)


def check_no_regression(before: Readiness | None, after: Readiness) -> None:
    """Raises `EdgedError` if `after` has fewer speakers than `before`, or blocking errors where `before` had none."""
    if before and after.speaker_count < before.speaker_count:
        raise EdgedError(f"only {after.speaker_count} of {before.speaker_count} speakers were loaded")
    if before and after.blocking_errors and not before.blocking_errors:
        raise EdgedError("; ".join(after.blocking_errors))


def _activate_version(checkout: Path, options: argparse.Namespace) -> tuple[Settings, Readiness]:
    is_first_install = not paths.SETTINGS.exists()
    settings_text = read_text_file(checkout / "systemd" / paths.SETTINGS.name if is_first_install else paths.SETTINGS)
    has_password = options.password_file or paths.PASSWORD.exists()
    password = read_password_file(options.password_file or paths.PASSWORD) if has_password else ""
    settings, readiness_before = parse_settings(settings_text), None
    wizard = SetupWizard(options, settings_text, password, is_first_install)
    settings_text = wizard.build_settings_text()
    with suppress(EdgedError):
        readiness_before = get_readiness(settings)

    if not try_command("id", USER):
        run_command("useradd", "--system", "--user-group", "-d", paths.STORE, "--shell", "/usr/sbin/nologin", USER)
    run_command("install", "-d", "-o", USER, "-g", USER, "-m", "700", paths.STORE)
    is_upgrade, previous_version = paths.ACTIVE_VERSION.exists(), paths.VERSIONS / "previous"
    was_enabled = try_command("systemctl", "is-enabled", SERVICE) or bool(readiness_before)
    snapshot = Snapshot(paths.SNAPSHOT, [paths.STORE, paths.SETTINGS.parent, paths.UNIT, *paths.WRAPPERS])
    has_snapshot = is_moved = False
    try:
        try_command("systemctl", "stop", SERVICE)
        if is_upgrade:
            snapshot.create()  # before this version opens the store, which may migrate it
            has_snapshot = True
        is_new_store = is_first_install and not any(paths.STORE.glob("speakers/*"))
        settings_text = configure_model(settings_text, options.model, is_new_store)
        remove_paths(previous_version if is_upgrade else paths.ACTIVE_VERSION)
        is_moved = is_upgrade and bool(shutil.move(paths.ACTIVE_VERSION, previous_version))
        _install_files(checkout, settings_text, wizard.password)
        run_command("systemctl", "enable", "--quiet", SERVICE)
        settings = parse_settings(settings_text)
        readiness = _start_service(settings)
        check_no_regression(readiness_before, readiness)
    except BaseException as error:
        if not is_upgrade:
            raise
        for stop_signal in STOP_SIGNALS:
            signal.signal(stop_signal, signal.SIG_IGN)
        try_command("systemctl", "stop", SERVICE)
        if is_moved:
            remove_paths(paths.ACTIVE_VERSION)
            shutil.move(previous_version, paths.ACTIVE_VERSION)
        if has_snapshot:
            snapshot.restore()
        snapshot.discard()
        run_command("systemctl", "daemon-reload")
        outcome = "The earlier version, its settings and its speakers are back"
        if was_enabled and try_command("systemctl", "restart", SERVICE):
            outcome += ", and its service has started"
        raise EdgedError(f"the upgrade failed: {str(error) or 'interrupted'}. {outcome}") from error
    snapshot.discard()
    return settings, readiness


def _print_summary(settings: Settings, readiness: Readiness, requested_model: str | None) -> bool:
    """Returns whether the installation works as requested."""
    print("\n$ edged doctor")
    with suppress(EdgedError):  # `doctor` prints its own errors, and also fails for an empty store
        run_command(paths.WRAPPERS[0], "doctor")
    lacks_campplus = requested_model == "campplus" and settings.model != "campplus"
    if errors := readiness.blocking_errors + ["campplus is missing"] * lacks_campplus:
        print("\nedged is installed, but cannot do its job yet:", *map(sanitize_text, errors), sep="\n  ")
        print("It keeps trying. To change an answer, run the installer again with its flag; --help lists them.")
        return False
    print("\nedged is running.")
    if not readiness.speaker_count:
        web_hint = "`edged web` for the page's link, or " if settings.web.listen else ""
        print(f"Nobody is enrolled yet. Next: {web_hint}`edged enroll NAME`.")
    return True


if __name__ == "__main__":
    with cli_context():
        for stop_signal in STOP_SIGNALS:
            signal.signal(stop_signal, signal.default_int_handler)
        options = flags.parse_flags(sys.argv[2:])
        try:
            sys.exit(not _print_summary(*_activate_version(Path(sys.argv[1]), options), options.model))
        except KeyboardInterrupt:
            raise EdgedError("interrupted") from None
