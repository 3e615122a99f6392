#!/usr/bin/env bash
# Lists the checksums of a release's archives, signs that list, and prints the public key.
set -euo pipefail
shopt -s nullglob
export LC_ALL=C

usage() {
    cat <<USAGE
usage: $0 KEY_FILE DIR

Writes DIR/SHA256SUMS for every roost-*.tar.gz in DIR, and DIR/SHA256SUMS.sig, its raw Ed25519 signature.
KEY_FILE is a private key from: openssl genpkey -algorithm ed25519
USAGE
}

die() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

if (($# != 2)); then
    usage >&2
    exit 1
fi
readonly key=$1 dir=$2

[[ $(openssl pkeyutl -help 2>&1) == *-rawin* ]] ||
    die "signing needs OpenSSL 3 or later" "put its openssl first on PATH"
[[ -f $key && -r $key ]] || die "cannot read $key" "give the file of the release's private key"
archives=("$dir"/roost-*.tar.gz)
((${#archives[@]} > 0)) || die "$dir holds no roost-*.tar.gz" "make the archives with release/pack.sh"

# The DER form of every Ed25519 public key begins with the same 12 bytes.
if ! public=$(openssl pkey -in "$key" -pubout -outform DER | openssl base64 -A) ||
    [[ $public != MCowBQYDK2VwAyEA* ]]; then
    die "$key is not an Ed25519 private key" "make one with: openssl genpkey -algorithm ed25519 -out FILE"
fi

umask 022
scratch=$(mktemp -d "$dir/.roost-sign.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

for archive in "${archives[@]}"; do
    sum=$(openssl dgst -sha256 -r <"$archive")
    printf '%s  %s\n' "${sum%% *}" "${archive##*/}"
done >"$scratch/SHA256SUMS"
openssl pkeyutl -sign -rawin -inkey "$key" -in "$scratch/SHA256SUMS" -out "$scratch/SHA256SUMS.sig"

mv -f "$scratch"/SHA256SUMS{,.sig} "$dir/"
printf '%s\n' "$public"
