#!/usr/bin/env bash
# Packs the two programs, with man pages and completions, into one target's release archive, and prints its path.
set -euo pipefail

usage() {
    cat <<USAGE
usage: $0 PROGRAMS_DIR TARGET OUT_DIR

Makes OUT_DIR/roost-VERSION-TARGET.tar.gz from roost and roostd in PROGRAMS_DIR, which must run on this machine.
TARGET is {x86_64,aarch64}-{unknown-linux-gnu,apple-darwin}. GZIP_LEVEL, from 1 to 9, is 9 by default.
USAGE
}

die() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

if (($# != 3)); then
    usage >&2
    exit 1
fi
readonly programs=$1 target=$2 out=$3 level=${GZIP_LEVEL:-9}
root=$(dirname "${BASH_SOURCE[0]}")/..

[[ $target =~ ^(x86_64|aarch64)-(unknown-linux-gnu|apple-darwin)$ ]] ||
    die "roost has no target named '$target'" "use {x86_64,aarch64}-{unknown-linux-gnu,apple-darwin}"
[[ $level == [1-9] ]] || die "GZIP_LEVEL is '$level'" "use a digit from 1 to 9"
for program in roost roostd; do
    [[ -f $programs/$program && -x $programs/$program ]] ||
        die "$programs/$program is not a program" "run: make release"
done

umask 022
scratch=$(mktemp -d "${TMPDIR:-/tmp}/roost-pack.XXXXXX")
partial=$out/.roost-pack.$$
trap 'rm -rf "$scratch" "$partial"' EXIT
# The packer's own settings, such as the output format, stay out of the archive.
export ROOST_HOME=$scratch/home

said=$("$programs/roost" --version)
[[ $said =~ ^roost\ ([0-9][0-9A-Za-z.+-]*)$ ]] ||
    die "roost --version printed '$said'" "give the directory of a build of roost"
version=${BASH_REMATCH[1]}
[[ $("$programs/roostd" --version) == "roostd $version" ]] ||
    die "roostd is not version $version, as roost is" "build both from one commit"

name=roost-$version-$target
top=$scratch/$name
share=$top/share
mkdir -p "$top/bin" "$share"/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d} \
    "$share"/roost/{systemd,launchd}

cp "$programs"/{roost,roostd} "$top/bin/"
cp "$root/install.sh" "$top/"
cp "$root"/{LICENSE,README.md} "$share/roost/"
cp "$root"/systemd/* "$share/roost/systemd/"
cp "$root"/launchd/* "$share/roost/launchd/"
"$programs/roost" completions bash >"$share/bash-completion/completions/roost"
"$programs/roost" completions zsh >"$share/zsh/site-functions/_roost"
"$programs/roost" completions fish >"$share/fish/vendor_completions.d/roost.fish"
"$programs/roost" manual --man "$share/man/man1" >/dev/null
[[ -s $share/man/man1/roost.1 ]] || die "roost manual --man wrote no roost.1" "build roost from this checkout"

find "$share" -type f -exec chmod 644 {} +
chmod 755 "$top"/bin/* "$top/install.sh"

case $(tar --version) in
    *'GNU tar'*) owner=(--owner=0 --group=0) ;;
    *) owner=(--uid 0 --gid 0) ;;
esac
mkdir -p "$out"
# Without COPYFILE_DISABLE, macOS adds a ._ file for each file that has extended attributes.
COPYFILE_DISABLE=1 tar -cf - --format=ustar --numeric-owner "${owner[@]}" -C "$scratch" "$name" |
    gzip -n "-$level" >"$partial"
mv -f "$partial" "$out/$name.tar.gz"
printf '%s\n' "$out/$name.tar.gz"
