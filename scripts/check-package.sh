#!/usr/bin/env bash
# Installs stackowl outside the checkout as docs/hosting.md says, and runs the demo from there:
# the packed tarball with npm 11 and npm 12, then the committed HEAD from a git URL.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
export STACKEXCHANGE_API_URL=http://127.0.0.1:1 DISCORD_API_URL=http://127.0.0.1:1

check_installation() {
  local executable=$1
  export STACKOWL_HOME=$(mktemp -d "$temporary_directory/home-XXXX")
  "$executable" demo < /dev/null > demo.txt 2> log.txt || { cat log.txt >&2; exit 1; }
  grep 'stackowl sent' demo.txt
  # doctor fails because the API is unreachable, but must load every shipped model.
  "$executable" doctor > doctor.txt || true
  grep -E '^ok +Models' doctor.txt
  if grep -E '^FAIL +Models' doctor.txt; then exit 1; fi
}

npm pack --silent --pack-destination "$temporary_directory" > /dev/null
cd "$temporary_directory"
if tar -tzf stackowl-*.tgz | grep -E '^package/(test|scripts|src)/|\.py$'; then
  echo 'The tarball must not contain the files above.' >&2
  exit 1
fi

for npm_version in 11 12; do
  echo "Tarball, npm $npm_version"
  npx --yes "npm@$npm_version" install --silent --prefix "$PWD/npm-$npm_version" --global --ignore-scripts ./stackowl-*.tgz
  check_installation "$PWD/npm-$npm_version/bin/stackowl"
done

echo 'Git URL'
mkdir from-git
ONNXRUNTIME_NODE_INSTALL=skip npm install --silent --prefix "$PWD/from-git" --allow-git=root "git+file://$checkout"
check_installation "$PWD/from-git/node_modules/.bin/stackowl"
