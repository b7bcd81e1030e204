"""Builds and installs the package outside the checkout, without the network."""

import subprocess
import sys

from tests.support.audio import ROOT


def build_wheel(directory):
    """Builds the wheel from the sdist in `directory`, and returns its path."""
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, ROOT]
    subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
    (path,) = directory.glob("*.whl")
    return path


def install_package(package, site_directory):
    """Installs `package`, a wheel or a URL, in `site_directory` without its dependencies. Returns that directory."""
    flags = "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", site_directory
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, package], cwd=site_directory.parent, check=True)
    return site_directory


def activate_installation(site_directory, working_directory, monkeypatch):
    """Makes child processes run in `working_directory`, and use the package and the commands in `site_directory`."""
    monkeypatch.chdir(working_directory)
    monkeypatch.setenv("PYTHONPATH", str(site_directory))
    monkeypatch.setenv("PATH", str(site_directory / "bin"), prepend=":")
    program = "import edged, edged_tools; print(edged.__file__, edged_tools.__file__)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).count(str(site_directory)) == 2
