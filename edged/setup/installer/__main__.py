"""The installer's first stage: builds the checkout beside the active version, or uninstalls edged.

It runs on the system's Python, which may be 3.11, with only the standard library.
"""

import fcntl
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from edged import __version__
from edged.errors import EdgedError
from edged.setup.installer import flags, paths
from edged.setup.installer.system import SERVICE, STOP_SIGNALS, USER, remove_paths, run_command, try_command
from edged.system.terminal import cli_context

CHECKOUT = Path(__file__).parents[3]
APT_PACKAGES = ("python3-venv", "python3-dev", "gcc", "libc6-dev", "portaudio19-dev", "ca-certificates", "sudo")
EXTRAS = "mic,tools,onnx"
SOURCE_GLOBS = (".python-version", "pyproject.toml", "edged/**/*", "tools/edged_tools/**/*", "docs/**/*")
EXCLUDED_PYTHON_PREFIXES = "^/(home|root)/"  # the unit's ProtectHome= hides these from the service
ACTIVATION_MODULE = "edged.setup.installer.activation"


def _uninstall(purge: bool) -> None:
    try_command("systemctl", "disable", "--now", SERVICE)
    remove_paths(paths.ACTIVE_VERSION, paths.VERSIONS, paths.UNIT, paths.SNAPSHOT, *paths.WRAPPERS)
    try_command("systemctl", "daemon-reload")
    if not purge:
        print(f"Removed. The speakers are still in {paths.STORE}, and the settings in {paths.SETTINGS.parent}.")
        return
    remove_paths(*(paths.STORE.iterdir() if paths.STORE.is_dir() else ()))  # the store may be a symlink or a mount
    remove_paths(paths.SETTINGS.parent, *(() if paths.STORE.is_mount() else (paths.STORE,)))
    try_command("userdel", USER)
    print("Removed, with all speakers and settings.")


def compute_source_digest() -> str:
    """Returns the SHA-256, in hex, of everything that a build depends on: the Python version and the source files."""
    digest = hashlib.sha256(sys.version.encode())
    for path in sorted(path for pattern in SOURCE_GLOBS for path in CHECKOUT.glob(pattern)):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(os.fsencode(path.relative_to(CHECKOUT)) + path.read_bytes())
    return digest.hexdigest()


def _build_version() -> Path:
    """Returns a virtual environment with the checkout installed.

    If the checkout is unchanged, that is the active version, so changing a setting is fast and needs no network.
    """
    marker, active = f"built-from-{compute_source_digest()}", paths.ACTIVE_VERSION
    if (active / marker).exists() and try_command(active / "bin/python", "-I", "-c", f"import {ACTIVATION_MODULE}"):
        print("This checkout is already installed.")
        return active.resolve()
    print(f"Installing edged {__version__}, which takes a few minutes.")
    run_command("apt-get", "update", "-qq")
    run_command("apt-get", "install", "-y", "-qq", "--no-install-recommends", *APT_PACKAGES)
    paths.VERSIONS.mkdir(exist_ok=True)
    version_dir = Path(tempfile.mkdtemp(prefix=f"{__version__}-", dir=paths.VERSIONS))
    version_dir.chmod(0o755)
    run_command(CHECKOUT / "tools/environment.sh", version_dir, EXCLUDED_PYTHON_PREFIXES)
    # pip caches the wheel of a directory with a name such as edged-main, and would install that again at an upgrade.
    pip_options = "-q", "--disable-pip-version-check", "--no-cache-dir"
    run_command(version_dir / "bin/pip", "install", *pip_options, f"{CHECKOUT}[{EXTRAS}]")
    shutil.copytree(CHECKOUT / "docs", version_dir / "docs")
    (version_dir / marker).touch()
    return version_dir


def _install() -> int:
    if not Path("/run/systemd/system").is_dir():
        raise EdgedError("systemd is not running here; docs/install.md has other ways to install edged")
    try:
        command = [f"{_build_version()}/bin/python", "-I", "-m", ACTIVATION_MODULE, str(CHECKOUT), *sys.argv[1:]]
        for stop_signal in STOP_SIGNALS:  # the child handles them, and this process must wait for it
            signal.signal(stop_signal, lambda *_: None)
        return subprocess.run(command, check=False).returncode
    except EdgedError as error:
        raise EdgedError(f"{error}, so edged was left as it was") from error
    finally:
        # A snapshot with no active version means that activation was killed midway: the old version is in VERSIONS.
        if paths.ACTIVE_VERSION.exists() or not paths.SNAPSHOT.exists():
            remove_paths(*(path for path in paths.VERSIONS.glob("*") if path != paths.ACTIVE_VERSION.resolve()))


def main() -> int:
    """Installs, upgrades or uninstalls according to `sys.argv`, and returns the exit status."""
    options = flags.parse_flags(sys.argv[1:])
    if os.geteuid():
        raise EdgedError("run it with sudo")
    try:
        fcntl.flock(os.open("/run/edged-install.lock", os.O_CREAT, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise EdgedError("the installer is already running") from None
    for name in [name for name in os.environ if name.startswith(("EDGED_", "PYTHON"))]:
        del os.environ[name]  # the service does not inherit them either
    os.environ["DEBIAN_FRONTEND"] = "noninteractive"
    if options.uninstall or options.purge:
        _uninstall(options.purge)
        return 0
    return _install()


if __name__ == "__main__":
    with cli_context():
        try:
            sys.exit(main())
        except KeyboardInterrupt:
            raise EdgedError("interrupted, so edged was left as it was") from None
