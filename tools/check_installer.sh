#!/usr/bin/env bash
# Runs the installer in a Debian guest with its own systemd, under systemd-nspawn. It needs root.
#   sudo tools/check_installer.sh [PYTEST_ARGUMENTS]
# SUITE is bookworm or trixie. The guest has no network, so its packages are fetched first, and cached in WORK.
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

install_debian_packages chromium git iproute2 mmdebstrap mosquitto pulseaudio pulseaudio-utils systemd-container
[ -n "${VIRTUAL_ENV:-}" ] || activate_test_venv
suite=${SUITE:-bookworm}
declare -A system_pythons=([bookworm]=3.11 [trixie]=3.13)
export WORK=${WORK:-$PWD/build/installer}/$suite
mkdir -p "$WORK"

if [ ! -d "$WORK/debian" ]; then
    rm -rf "$WORK/partial"
    # shellcheck disable=SC2016
    mmdebstrap --variant=minbase --include=systemd,systemd-sysv,dbus,kmod,libasound2-plugins --skip=cleanup/apt \
        --customize-hook='chroot "$1" apt-get install -y -qq --download-only --no-install-recommends \
            python3-venv python3-dev gcc libc6-dev portaudio19-dev ca-certificates sudo' "$suite" "$WORK/partial"
    mv "$WORK/partial" "$WORK/debian"
fi
cache_key=$(cat .python-version pyproject.toml tools/environment.sh tools/check_installer.sh | cksum)
if [ "$(cat "$WORK/wheels/cache-key" 2>/dev/null)" != "$cache_key" ]; then
    download=(pip download -q -d "$WORK/wheels" --only-binary=:all: hatchling setuptools wheel)
    "${download[@]}" --python-version "$(<.python-version)" '.[tools,onnx]'
    # The releases that check_installer.py upgrades from.
    for release in 60fba1e c1436c1; do
        mkdir -p "$WORK/$release" && git archive $release | tar x -C "$WORK/$release"
    done
    "${download[@]}" --python-version "$(<"$WORK/c1436c1/.python-version")" "$WORK/c1436c1[tools,onnx,installer]"
    # The guest's system Python runs 60fba1e, and py-rattler, which fetches the newer Python.
    "${download[@]}" --python-version "${system_pythons[$suite]}" "$WORK/60fba1e[tools,onnx]" py-rattler
    pip download -q -d "$WORK/wheels" --no-deps --no-binary=pyaudio pyaudio
    install_debian_packages python3-venv
    PYTHON='' tools/environment.sh "$WORK/fetched" .
    python -m tests.support.conda "$WORK/fetched/python" "$WORK/wheels/conda"
    echo "$cache_key" >"$WORK/wheels/cache-key"
fi

run_in_private_network pytest -q tests/setup/check_installer.py "$@"
