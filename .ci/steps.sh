# What the scripts here share. Each is a list of steps: it runs them all, or those it is given.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH  # tests must find what was installed
ROOT=$PWD
WORK=$ROOT/build/$(basename "$0")

run_steps() {
    mkdir -p "$WORK"
    for step in "$@"; do
        echo "=== $step, at $SECONDS s"
        (cd "$ROOT"; "step_$step")
    done
    echo "=== passed in $SECONDS s"
}

# enter_new_env NAME [PYTHON]
enter_new_env() {
    "${2:-python3}" -m venv --clear "$WORK/$1"
    enter_env "$1"
}

enter_env() {
    source "$WORK/$1/bin/activate"
}

# Other compilers and flags get their own copy: a build folder would hand back its old objects.
copy_sources() {
    rm -rf "$1"
    mkdir -p "$1"
    tar -c --exclude='*.so' setup.py pyproject.toml README.md LICENSE csrc src | tar -x -C "$1"
}
