#!/usr/bin/env bash
# Install into an empty environment outside the checkout, and run the demo there.
# Usage: scripts/check_install.sh [wheel|git]     (git installs what is committed)
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
cd "$scratch"
"${PYTHON:-python3}" -m venv environment
pip=environment/bin/pip

if [ "${1:-wheel}" = git ]; then
    package="git+file://$checkout"
else
    # Built from a copy, so that leftovers of an earlier build cannot get into the wheel.
    mkdir source
    git -C "$checkout" ls-files -z | tar -C "$checkout" --null -T - -cf - | tar -C source -xf -
    $pip wheel --quiet --no-deps --wheel-dir wheels ./source
    rm -r source
    package=$(echo wheels/latentfit-*.whl)
fi
$pip install --quiet -c "$checkout/constraints.txt" "$package"

packages=$(environment/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
for name in latentfit torch_hmm translation gp_cluster; do
    test -f "$packages/$name/py.typed"
    chmod -R a-w "$packages/$name"
done
# Root writes to read-only folders, unless it gives up that power.
if [ "$(id -u)" = 0 ] && command -v setpriv > /dev/null; then
    as_user="setpriv --bounding-set -dac_override --inh-caps -dac_override"
fi
XDG_CACHE_HOME="$scratch/cache" ${as_user:-} environment/bin/latentfit demo
ls latentfit-demo/*.png > /dev/null
