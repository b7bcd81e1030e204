"""Extracts the examples from the documentation, and runs them."""

import re
import subprocess

from tests.support.audio import ROOT
from tests.support.processes import TIMEOUT_S

PAGES = [ROOT / "README.md", ROOT / "DOCS.md", *sorted((ROOT / "docs").glob("*.md"))]

_OPTIONAL_FLAG = re.compile(r" \[(--[^\]]*)\]")


def read_code_blocks(page, language):
    """Returns the fenced blocks of `language` in the Markdown file `page`."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def read_commands(page):
    """Returns the example commands in `page` that start with `edged` or `edged-tools`, each as one line."""
    lines = [line for block in read_code_blocks(page, "sh") for line in re.sub(r"\\\n\s*", "", block).splitlines()]
    lines += [line for block in read_code_blocks(page, "console") for line in re.findall(r"^\$ (.*)", block, re.M)]
    return [re.sub(r"\s+#.*", "", line) for line in lines if re.match(r"(\w+=\S+ )*edged(-tools)? ", line)]


def select_commands(pattern, excluded_pattern=r"(?!)"):
    """Returns the commands of all pages that match `pattern` and not `excluded_pattern`, in order, each once."""
    commands = dict.fromkeys(command for page in PAGES for command in read_commands(page))
    return [command for command in commands if re.search(pattern, command) and not re.search(excluded_pattern, command)]


def include_optional_flags(command):
    """Returns `command` without the brackets of its `[--optional]` flags."""
    return _OPTIONAL_FLAG.sub(r" \1", command)


def run_command(command):
    """Runs `command` in bash without its `[--optional]` flags. Asserts success, and returns its standard output."""
    arguments = ["bash", "-euo", "pipefail", "-c", _OPTIONAL_FLAG.sub("", command)]
    result = subprocess.run(
        arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=10 * TIMEOUT_S, check=False
    )
    assert result.returncode == 0 and "Traceback" not in result.stderr, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def write_python_examples(page, directory):
    """Writes the Python examples of `page` as scripts in `directory`, and returns their paths in order.

    A block that starts with a comment such as `# agent.py` is a script of its own. The others continue one script.
    """
    scripts = {}
    for block in read_code_blocks(page, "python"):
        path = directory / (match[1] if (match := re.match(r"# (\w+\.py)\n", block)) else "examples.py")
        scripts[path] = f"{scripts.get(path, '')}{block}\n"
    for path, script in scripts.items():
        path.write_text(script)
    return list(scripts)
