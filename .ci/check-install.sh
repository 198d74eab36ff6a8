#!/usr/bin/env bash
# Installs Stapes outside the checkout, from a wheel and from a git URL, and dictates with each.
# It does not apply requirements.lock, so it resolves the versions that a user gets today.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$checkout/.venv/bin/python" -m build --wheel --outdir dist "$checkout" >/dev/null
"$checkout/.venv/bin/python" -m venv venv
cp "$checkout/tests/fixtures/audio/dose.flac" .
for source in dist/*.whl "git+file://$checkout"; do
  venv/bin/pip install --quiet "$source"
  text=$(venv/bin/stapes dictate dose.flac)
  echo "$source: $text"
  test "$text" = "Start metoprolol 25 mg twice daily."
  megabytes=$(du -sm venv | cut -f1)
  echo "The default install takes $megabytes MB"
  test "$megabytes" -lt 900
  # Without its extra, a command prints one line that names it.
  message=$(venv/bin/stapes eval "$checkout/tests/fixtures/audio/manifest.jsonl" 2>&1) && exit 1
  [[ $message == *'`evaluation` extra'* && $message != *$'\n'* ]]
  venv/bin/pip uninstall --quiet --yes stapes
done
