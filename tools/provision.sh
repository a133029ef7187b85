# Functions with which the scripts beside this one install what they need. Source it from the root.

# apt_install PROGRAM PACKAGE... installs Debian or Ubuntu packages, unless the program is there.
apt_install() {
  command -v "$1" >/dev/null && return
  local as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  # Scripts run side by side, and apt fails at once if another is updating its lists.
  flock /var/lib/apt $as_root sh -c 'apt-get update -qq &&
    apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=600 "$@" >/dev/null' sh "${@:2}"
}

# conda_create FOLDER [OPTION...] PACKAGE... makes an environment from conda-forge.
conda_create() {
  command -v micromamba >/dev/null || { echo "$0 needs micromamba" >&2; exit 1; }
  micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

# venv_with FOLDER PACKAGE... makes a virtual environment with packages from PyPI.
venv_with() {
  [ -x "$1/bin/pip" ] || "${PYTHON:-python3}" -m venv "$1"
  "$1/bin/pip" install --quiet --no-compile "${@:2}"
}

# The pinned requirement for the pcre2 package.
pcre2=$(grep -o -m1 'pcre2==[0-9.]*' pyproject.toml)
