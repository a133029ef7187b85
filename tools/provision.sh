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
  mkdir -p "$1"
  {
    flock 9 # Two scripts may want the same environment at once.
    [ -x "$1/bin/pip" ] || "${PYTHON:-python3}" -m venv "$1"
    "$1/bin/pip" install --quiet --no-compile "${@:2}"
  } 9<"$1"
}

# The pinned requirement for the pcre2 package.
pcre2=$(grep -o -m1 'pcre2==[0-9.]*' pyproject.toml)

# venv_over FOLDER makes a virtual environment that also sees the packages of .venv, including the
# piecemill that tools/install built. What is installed in it takes precedence and leaves .venv alone.
venv_over() {
  [ -x .venv/bin/piecemill ] || { echo "Run tools/install before $0" >&2; exit 1; }
  [ -x "$1/bin/python" ] || .venv/bin/python -m venv --without-pip "$1"
  site_packages .venv >"$(site_packages "$1")/base.pth"
}

site_packages() { "$1/bin/python" -c "import sysconfig; print(sysconfig.get_path('platlib'))"; }

# pip_into FOLDER PACKAGE... installs packages from PyPI in such an environment.
pip_into() { "$1/bin/python" -m pip install --quiet --no-compile --no-warn-conflicts "${@:2}"; }

# requirements EXTRA... prints what these extras of the installed piecemill add. "" is the base.
requirements() {
  .venv/bin/python - "$@" <<'END'
import sys
from importlib.metadata import requires
markers = [extra and f'extra == "{extra}"' for extra in sys.argv[1:]]
for line in requires("piecemill"):
    requirement, _, marker = line.partition(";")
    if marker.strip() in markers:
        print(requirement.strip())
END
}

# pytest_in FOLDER ARGUMENT... runs tests in an environment. A test that skips there fails the run.
pytest_in() {
  env -u PYTHONDONTWRITEBYTECODE "$1/bin/python" -m pytest --quiet \
    --expected-skips=/dev/null "${@:2}"
}

# Point pip at PyTorch's CPU builds, as with PIP_FIND_LINKS, to avoid gigabytes of CUDA libraries.
torch=torch==2.13.0

# compile_sample NAME FILE compiles the original vocabulary of a model in tools/samples.
compile_sample() {
  PYTHONPATH=tools${PYTHONPATH:+:$PYTHONPATH} .venv/bin/python -c '
import sys, piecemill, samples
piecemill.load(samples.original_file(sys.argv[1])).compile(sys.argv[2])' "$@"
}
