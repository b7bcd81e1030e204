#!/usr/bin/env bash
# Installs what the tests need, then runs the linters and the tests. Arguments go to pytest.
# --training also installs torch and silero-vad (several GB), without which the tests that need them are skipped.
# To override .python-version: PYTHON=/path/to/python3.14 tools/test.sh
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

extras=dev pytest_arguments=()
for argument in "$@"; do
    if [ "$argument" = --training ]; then extras=dev,fit; else pytest_arguments+=("$argument"); fi
done

install_debian_packages chromium ffmpeg git libasound2-plugins libsox-fmt-base mosquitto openssl pulseaudio \
    pulseaudio-utils shellcheck sox systemd
install_pyaudio_packages
activate_venv test "$extras"
[ "$extras" = dev ] || python -c 'import silero_vad, torch' # or else their tests would be skipped

ruff check
ruff format --check
mypy
lint-imports | tail -n 20
shellcheck -x tools/*.sh systemd/*.sh .ci/run
pytest -n 2 "${pytest_arguments[@]}"
