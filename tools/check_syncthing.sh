#!/usr/bin/env bash
# Runs three daemons whose speakers Syncthing 2 (conda-forge) replicates, in private network namespaces. It needs root.
#   sudo tools/check_syncthing.sh [PATH_OF_SYNCTHING [PYTEST_ARGUMENTS]]
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

SYNCTHING=$(command -v "${1:-syncthing}") || {
    echo "Syncthing 2 is needed: micromamba create -y -p .venv-syncthing -c conda-forge syncthing" >&2
    echo "and then: $0 .venv-syncthing/bin/syncthing" >&2
    exit 2
}
install_debian_packages iproute2
[ -n "${VIRTUAL_ENV:-}" ] || activate_test_venv
PATH=$PATH:/usr/sbin SYNCTHING=$(realpath "$SYNCTHING") \
    run_in_private_network pytest -q -rP --show-capture=stdout tests/store/check_syncthing.py "${@:2}"
