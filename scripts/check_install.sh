#!/usr/bin/env bash
# Installs the last commit outside the checkout, from a wheel and from a git URL, and uses each.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"${PYTHON:-python3}" -m venv venv
pip() { venv/bin/python -m pip --quiet --disable-pip-version-check "$@"; }
git clone --quiet "$checkout" clone
pip wheel --no-deps --wheel-dir wheels ./clone
rm -rf clone

for source in wheels/parkpet-*.whl "git+file://$checkout"; do
  pip install "$source"
  venv/bin/python -c 'import importlib.util as u; assert not u.find_spec("torch")'
  time venv/bin/parkpet demo
  venv/bin/parkpet read parkpet-demo/msa_p/scan.nii.gz --models reference --json >reading.json
  grep -q PATTERN_MSA reading.json
  pip uninstall --yes parkpet
  rm -r parkpet-demo
done
