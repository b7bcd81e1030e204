#!/usr/bin/env bash
# Runs real Home Assistant, with the integration, against the daemon and Whisper. It downloads openai/whisper-tiny.
# The challenge needs two voices of rhasspy/piper-voices too.
#   tools/check_home_assistant.sh [PYTEST_ARGUMENTS]
# WORK caches their virtual environments (several GB) between runs.
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

install_debian_packages ffmpeg g++ mosquitto
[ -n "${VIRTUAL_ENV:-}" ] || activate_venv demo demo
work_dir=$(realpath -m "${WORK:-build/home-assistant}")
ha_venv=$work_dir/home-assistant whisper_venv=$work_dir/whisper
home_assistant=homeassistant==2027.1.0 whisper=wyoming-faster-whisper==3.15.0

# Creates an empty virtual environment in the directory $1, with uv, which is much faster than pip for these packages.
create_venv() {
    echo "Installing $1" >&2
    rm -rf "$1"
    python -m venv "$1"
    "$1/bin/pip" install -q --disable-pip-version-check uv
}

# Installs the requirements ${@:2} in the virtual environment $1.
install_requirements() {
    "$1/bin/uv" pip install -q -p "$1" "${@:2}"
}

if [ "$(cat "$ha_venv/installed" 2>/dev/null)" != $home_assistant ]; then
    create_venv "$ha_venv"
    install_requirements "$ha_venv" $home_assistant pytest pytest-asyncio piper-tts huggingface-hub
    # The requirements that Home Assistant's integrations would install at their first start.
    requirements=$(python -c \
        'import json, sys; print(*(spec for path in sys.argv[1:] for spec in json.load(open(path))["requirements"]))' \
        "$ha_venv"/lib/*/site-packages/homeassistant/components/{mqtt,conversation,wyoming,assist_pipeline,tts,ffmpeg,hassio,zeroconf,mobile_app,camera,stream,cloud}/manifest.json)
    # shellcheck disable=SC2086
    install_requirements "$ha_venv" $requirements
    echo $home_assistant >"$ha_venv/installed"
fi
if [ "$(cat "$whisper_venv/installed" 2>/dev/null)" != $whisper ]; then
    create_venv "$whisper_venv"
    install_requirements "$whisper_venv" $whisper 'transformers[torch]~=5.27'
    "$whisper_venv/bin/ct2-transformers-converter" --model openai/whisper-tiny --output_dir "$whisper_venv/tiny" \
        --quantization int8 --copy_files tokenizer.json preprocessor_config.json
    echo $whisper >"$whisper_venv/installed"
fi
export PYTHON_WITH_EDGED=$VIRTUAL_ENV/bin/python
export WHISPER=$whisper_venv/bin/wyoming-faster-whisper WHISPER_MODEL=$whisper_venv/tiny
install_requirements "$ha_venv" 'mypy~=2.5.0'
"$ha_venv/bin/mypy" --cache-dir "$work_dir/mypy" --explicit-package-bases custom_components
"$ha_venv/bin/python" -m pytest -q -c /dev/null -p no:cacheprovider -o 'python_files=check_*.py' -o asyncio_mode=auto \
    -o asyncio_default_fixture_loop_scope=function --confcutdir=tests/home_assistant --disable-warnings \
    --show-capture=stdout --tb=short tests/home_assistant "$@"
