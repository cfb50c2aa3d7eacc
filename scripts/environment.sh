# Sourced by the other scripts. It moves to the checkout's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
constraints=scripts/constraints.txt

# install FOLDER PIP_ARGUMENT...: installs into that virtual environment, and enters it.
# Versions are those of the file that $constraints names.
install() {
    local folder=$1 python=${PYTHON:-python3}
    shift
    if [ ! -x "$folder/bin/pip" ]; then
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
            { echo "cpugate needs Python 3.11 or later; name one with PYTHON=" >&2; exit 1; }
        "$python" -m venv "$folder"
    fi
    . "$folder/bin/activate"
    echo "Installing into $folder ..." >&2
    # Each script installs cpugate again, which compiles the same C.
    local compiler=${CC:-cc}
    ! command -v ccache > /dev/null || compiler="ccache $compiler"
    CC=$compiler pip install --quiet --disable-pip-version-check --constraint "$constraints" "$@"
}
