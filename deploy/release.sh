#!/usr/bin/env bash
# Makes a release archive for this machine's Linux, and its checksum: deploy/release.sh [OUTPUT_DIRECTORY]
#
#   STOA_BIN  packs this binary, with stoa-tools beside it, and builds nothing
set -euo pipefail

output=$(realpath -m "${1:-dist}")
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if [[ -z ${STOA_BIN:-} ]]; then
  target=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
  cargo build --release --locked --manifest-path "$root/Cargo.toml" --target-dir "$target" -p stoa -p stoa-tools
  STOA_BIN=$target/release/stoa
fi

name=$("$STOA_BIN" --version | tr ' ' -)-linux-$(uname -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/$name

# The layout is that of /usr/local.
install -D --strip -t "$tree/bin" "$STOA_BIN" "$STOA_BIN-tools"
mkdir -p "$tree"/share/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d,doc/stoa/deploy}
for program in stoa stoa-tools; do
  "$tree/bin/$program" completions bash >"$tree/share/bash-completion/completions/$program"
  "$tree/bin/$program" completions zsh >"$tree/share/zsh/site-functions/_$program"
  "$tree/bin/$program" completions fish >"$tree/share/fish/vendor_completions.d/$program.fish"
  "$tree/bin/$program" manual "$tree/share/man/man1"
done
cp -r "$root"/{README.md,DESIGN.md,LICENSE,docs} "$tree/share/doc/stoa"
cp "$root"/deploy/{stoa.service,alerts.yml,grafana-dashboard.json} "$tree/share/doc/stoa/deploy"
for licence in "$root"/wire/http/console/vendor/*/LICENSE; do
  install -D -m 644 "$licence" "$tree/share/doc/stoa/licenses/$(basename "$(dirname "$licence")")"
done

mkdir -p "$output"
tar --create --xz --sort=name --owner=0 --group=0 --numeric-owner --file "$output/$name.tar.xz" --directory "$work" "$name"
(cd "$output" && sha256sum "$name.tar.xz" >"$name.tar.xz.sha256")
echo "$output/$name.tar.xz"
