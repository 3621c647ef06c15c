#!/bin/sh
# Installs envspec-lite from a git URL, and as the pre-commit hook. It needs `pre-commit` on the path.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset $(git rev-parse --local-env-vars)  # this may run in a hook itself

# A repository of the files as they are, committed or not.
mkdir "$work/envspec"
cd "$root"
cp -r .gitignore .pre-commit-hooks.yaml LICENSE README.md envspec lite pyproject.toml schemas templates "$work/envspec"
cd "$work/envspec"
git init --quiet
git add .
git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit --quiet --no-verify --message test

require_small() {
    megabytes=$(du -sm --exclude='pip*' --exclude='setuptools*' --exclude=pkg_resources "$1" | cut -f1)
    echo "$2: $megabytes MB"
    test "$megabytes" -lt 50
}

cd "$work"
"${PYTHON:-python3}" -m venv venv
venv/bin/pip install --quiet "git+file://localhost$work/envspec#subdirectory=lite"
require_small venv envspec-lite
venv/bin/envspec validate --strict "$root/examples"
venv/bin/envspec schema | cmp - "$root/schemas/envspec.schema.json"
venv/bin/envspec show "$root/examples/cartpole.yaml" 2>&1 | grep "^error: this needs .* pip install \. "

git init --quiet project
cd project
mkdir specs
cp "$root/examples/cartpole.yaml" specs
echo "repos: [{repo: $work/envspec, rev: '$(git -C ../envspec rev-parse HEAD)', hooks: [{id: envspec-validate}]}]" > .pre-commit-config.yaml
git add .
export PRE_COMMIT_HOME="$work/hooks"
pre-commit run --all-files --verbose | grep "1 spec, 0 errors"
require_small "$PRE_COMMIT_HOME"/repo*/py_env-* "the hook"
