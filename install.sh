#!/bin/sh
# Installs roost from a release location, a downloaded archive, or the unpacked archive that holds this file.
#
# Nothing runs before the last line, so a download that is cut short does nothing.

usage() {
    cat <<'USAGE'
usage: install.sh --from LOCATION [--key PUBLIC_KEY] [--version VERSION] [--prefix DIR]
       install.sh --archive FILE [--key PUBLIC_KEY] [--prefix DIR]
       install.sh [--prefix DIR]    (the copy in an unpacked archive)

  --from LOCATION    Download from a URL that is laid out like GitHub's releases: https, or http to loopback
  --archive FILE     Install a downloaded archive. SHA256SUMS must be beside it, and with --key SHA256SUMS.sig
  --key PUBLIC_KEY   Check the release's signature with this Ed25519 key, one line of base64. Needs OpenSSL 3
  --version VERSION  The version to download [default: the latest]
  --prefix DIR       Where bin/ and share/ go [default: ~/.local]
USAGE
}

say() {
    printf '%s\n' "$*" >&2
}

die() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# matches TEXT REGEX: whether TEXT is one line, all of which matches.
matches() {
    [ "$(printf '%s' "$1" | wc -l)" -eq 0 ] && printf '%s\n' "$1" | LC_ALL=C grep -Eqx -e "$2"
}

# Prints a word so that it can be pasted into a shell.
quote() {
    if matches "$1" '[A-Za-z0-9_./:=+@%-]+'; then
        printf '%s' "$1"
    else
        printf "'%s'" "$(printf '%s' "$1" | sed "s/'/'\\\\''/g")"
    fi
}

# Copies text without the byte order mark and the carriage returns that Windows adds.
plain() {
    LC_ALL=C tr -d '\r' | LC_ALL=C sed "1s/^$(printf '\357\273\277')//"
}

parse() {
    from='' archive='' key='' version='' prefix=''
    while [ $# -gt 0 ]; do
        flag=${1%%=*}
        case $flag in
            -h | --help)
                usage
                exit
                ;;
            --from | --archive | --key | --version | --prefix) ;;
            *) die "unknown argument '$1'" "install.sh --help lists the flags" ;;
        esac
        if [ "$flag" = "$1" ]; then
            value=${2-}
            [ $# -eq 1 ] || shift
        else
            value=${1#*=}
        fi
        shift
        # Above all, `--key "$UNSET"` must not turn the check off.
        case $value in
            '' | --*) die "$flag needs a value" "install.sh --help lists the flags" ;;
        esac
        case $flag in
            --from) from=$value ;;
            --archive) archive=$value ;;
            --key) key=$value ;;
            --version) version=$value ;;
            --prefix) prefix=$value ;;
        esac
    done

    [ -z "$from" ] || [ -z "$archive" ] || die "--from and --archive do not go together" "give one of them"
    if [ -n "$version" ]; then
        [ -n "$from" ] || die "--version needs --from" "an archive holds only one version"
        matches "$version" "v?$VERSION_PATTERN" || die "'$version' is not a version" "give one such as 1.2.3"
        version=${version#v}
    fi
    if [ -n "$key" ]; then
        [ -n "$from$archive" ] || die "--key needs --from or --archive" "an unpacked archive has no signature"
        key=$(printf '%s\n' "$key" | plain)
        matches "$key" 'MCowBQYDK2VwAyEA[A-Za-z0-9+/]{43}=' ||
            die "--key is not an Ed25519 public key" "give its one line of base64, which begins with MCow"
        openssl pkeyutl -help 2>&1 | grep -q -e -rawin ||
            die "checking a signature needs OpenSSL 3 or later" "put its openssl first on PATH"
    fi

    if [ -z "$prefix" ]; then
        [ -n "${HOME-}" ] || die "HOME is not set" "give --prefix DIR"
        prefix=$HOME/.local
    fi
    # A shell leaves the tilde of --prefix=~/DIR alone.
    case $prefix in
        /*) ;;
        \~ | \~/*) prefix=${HOME:?}${prefix#?} ;;
        *) prefix=$PWD/${prefix#./} ;;
    esac
    prefix=${prefix%/}
}

find_target() {
    machine=$(uname -sm)
    case $machine in
        'Linux x86_64') target=x86_64-unknown-linux-gnu ;;
        'Linux aarch64' | 'Linux arm64') target=aarch64-unknown-linux-gnu ;;
        'Darwin arm64') target=aarch64-apple-darwin ;;
        'Darwin x86_64')
            target=x86_64-apple-darwin
            # Under Rosetta, uname names the emulated processor.
            [ "$(sysctl -n hw.optional.arm64 2>/dev/null)" != 1 ] || target=aarch64-apple-darwin
            ;;
        *) die "roost has no release for $machine" "build it from source with cargo install" ;;
    esac
}

is_loopback() {
    matches "$1" 'http://(localhost|127(\.(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])){3}|\[::1\])(:[0-9]+)?(/.*)?'
}

# fetch URL FILE HINT_IF_MISSING
#
# Follows redirects itself, since curl cannot confine plain http to loopback.
fetch() {
    url=$1 secure='' redirects=0
    while :; do
        case $url in
            https://*) secure=yes ;;
            *)
                if [ -n "$secure" ] || ! is_loopback "$url"; then
                    die "will not download $url" "use https; plain http is for loopback, and never after https"
                fi
                ;;
        esac
        answer=$(
            # No proxy gets a request that is not encrypted.
            [ -n "$secure" ] || export no_proxy='*'
            curl -q --silent --show-error --globoff --connect-timeout 30 --speed-limit 1 --speed-time 60 \
                --output "$2" --write-out '%{http_code} %{redirect_url}' --url "$url"
        ) || die "cannot download $1" "check the location and the network, then run this again"
        case $answer in
            '200 '*) return ;;
            30[12378]' '?*) url=${answer#* } ;;
            '404 '*) die "$1 does not exist" "$3" ;;
            *) die "$1 answered HTTP ${answer%% *}" "check the location, or try again later" ;;
        esac
        redirects=$((redirects + 1))
        [ "$redirects" -le 10 ] || die "$1 redirects too often" "check the location"
    done
}

check_signature() {
    printf '%s\n' '-----BEGIN PUBLIC KEY-----' "$key" '-----END PUBLIC KEY-----' >"$scratch/key.pem"
    openssl pkeyutl -verify -rawin -pubin -inkey "$scratch/key.pem" \
        -in "$scratch/SHA256SUMS" -sigfile "$scratch/SHA256SUMS.sig" >/dev/null 2>&1 ||
        die "SHA256SUMS is not signed with that key" "check the key; if it is right, do not trust this release"
}

sha256() {
    if have sha256sum; then
        sha256sum
    elif have shasum; then
        shasum -a 256
    elif have openssl; then
        openssl dgst -sha256 -r
    else
        die "cannot compute a checksum" "install sha256sum, shasum or openssl"
    fi
}

# The signature is of SHA256SUMS as it came, so what is read is a copy, `sums`.
read_sums() {
    [ "$(LC_ALL=C tr -cd '\000' <"$scratch/SHA256SUMS" | wc -c)" -eq 0 ] ||
        die "SHA256SUMS is not UTF-8 text" "it may have been saved as UTF-16; take it as the release has it"
    plain <"$scratch/SHA256SUMS" >"$scratch/sums"
}

# Sets `expected` to the checksum that is listed for the archive `name`.
look_up() {
    expected=$(name=$name awk '$2 == ENVIRON["name"] || $2 == "*" ENVIRON["name"] { print tolower($1) }' "$scratch/sums")
    [ -n "$expected" ] || die "SHA256SUMS does not list $name" "$1"
}

# Checks the archive in the scratch directory, and sets `tree` to its unpacked top directory.
unpack() {
    actual=$(sha256 <"$scratch/archive")
    [ "${actual%% *}" = "$expected" ] ||
        die "$name does not have the checksum in SHA256SUMS" "it is damaged or was changed; download it again"
    mkdir "$scratch/unpacked"
    tar -xzof "$scratch/archive" -C "$scratch/unpacked" ||
        die "cannot unpack $name" "check that ${TMPDIR:-/tmp} has room"
    tree=$scratch/unpacked/${name%.tar.gz}
    is_release "$tree" || die "$name is not a release of roost" "it lacks bin/roost, bin/roostd or share/roost"
}

is_release() {
    [ -f "$1/bin/roost" ] && [ -f "$1/bin/roostd" ] && [ -d "$1/share/roost" ]
}

take_download() {
    have curl || die "curl is not on PATH" "install it, or download the archive yourself and use --archive"
    find_target
    from=${from%/}
    if [ -n "$version" ]; then
        release=$from/download/v$version missing="check the location, and that it has a version $version"
    else
        release=$from/latest/download missing="check the location, and that it has a release"
    fi
    fetch "$release/SHA256SUMS" "$scratch/SHA256SUMS" "$missing"
    if [ -n "$key" ]; then
        fetch "$release/SHA256SUMS.sig" "$scratch/SHA256SUMS.sig" "this release is not signed"
        check_signature
    fi
    read_sums
    if [ -z "$version" ]; then
        version=$(sed -n "s/^[0-9a-fA-F]* [ *]roost-\\(.*\\)-$target\\.tar\\.gz\$/\\1/p" "$scratch/sums")
        [ -n "$version" ] ||
            die "the latest release has no archive for $target" "build it from source with cargo install"
        matches "$version" "$VERSION_PATTERN" ||
            die "the latest SHA256SUMS does not name one version" "choose one with --version"
    fi
    name=roost-$version-$target.tar.gz
    look_up "that release has no archive for this machine"
    say "Downloading $name"
    fetch "$from/download/v$version/$name" "$scratch/archive" "the release is incomplete"
    unpack
}

# take FILE COPY HINT
take() {
    [ -f "$1" ] || die "$1 does not exist" "$3"
    cp -- "$1" "$scratch/$2"
}

# Works on copies, so that what is checked is what is installed.
take_archive() {
    name=${archive##*/}
    beside=${archive%"$name"}
    take "$archive" archive "give the path of a roost-VERSION-TARGET.tar.gz"
    take "${beside}SHA256SUMS" SHA256SUMS "download it from the same release"
    if [ -n "$key" ]; then
        take "${beside}SHA256SUMS.sig" SHA256SUMS.sig "download it from the same release"
        check_signature
    fi
    read_sums
    look_up "keep the archive's name, and take both files from one release"
    unpack
}

take_own_directory() {
    tree=$(dirname -- "$0")
    # From a pipe, $0 is the shell, and the working directory is nothing to go by.
    if [ "${0##*/}" != install.sh ] || ! is_release "$tree"; then
        die "there is nothing to install" "give --from LOCATION or --archive FILE; there is no default location"
    fi
}

# Like mkdir -p, but notes what it makes, for clean_up.
make_directory() {
    [ ! -d "$1" ] || return 0
    make_directory "$(dirname "$1")"
    mkdir "$1" || die "cannot make $1" "choose another --prefix, or run as a user who may write there"
    printf '%s\n' "$1" >>"$scratch/made"
}

# Prints where a file waits: beside its place, so that the rename is atomic.
staged() {
    printf '%s' "$prefix/${1%/*}/.new-$$-${1##*/}"
}

# Does all that can fail, without touching an installed file.
stage() {
    (CDPATH='' cd -- "$tree" && find share -type f) >"$scratch/files"
    printf '%s\n' bin/roostd bin/roost >>"$scratch/files"
    while IFS= read -r file; do
        [ ! -d "$prefix/$file" ] || die "$prefix/$file is a directory" "move it away, or choose another --prefix"
        make_directory "$prefix/${file%/*}"
        copy=$(staged "$file")
        cp -- "$tree/$file" "$copy" ||
            die "cannot write in $prefix/${file%/*}" "check its owner and free space, or choose another --prefix"
        case $file in
            bin/*) chmod 755 "$copy" ;;
            *) chmod 644 "$copy" ;;
        esac
    done <"$scratch/files"

    for program in roostd roost; do
        said=$("$(staged "bin/$program")" --version </dev/null) ||
            die "this $program does not run on this machine" "take the archive for $(uname -sm), or build from source"
    done
    version=${said##* }
}

# A program that is running keeps its old file, which a write in place would corrupt.
commit() {
    trap '' HUP INT TERM
    while IFS= read -r file; do
        mv -f "$(staged "$file")" "$prefix/$file" ||
            die "cannot replace $prefix/$file, so the install is incomplete" "put that right, then run this again"
    done <"$scratch/files"
    rm -f "$scratch/files" "$scratch/made"
}

clean_up() {
    set +e
    if [ -f "$scratch/files" ]; then
        while IFS= read -r file; do
            rm -f "$(staged "$file")" 2>/dev/null
        done <"$scratch/files"
    fi
    if [ -f "$scratch/made" ]; then
        LC_ALL=C sort -r "$scratch/made" | while IFS= read -r directory; do
            rmdir "$directory" 2>/dev/null
        done
    fi
    rm -rf "$scratch"
}

advise() {
    say "Installed roost $version in $prefix/bin."
    [ -n "$key" ] || [ -z "$from$archive" ] || say "Its checksum was checked. Without --key, its signature was not."
    roost=$(quote "$prefix/bin/roost")
    case :${PATH-}: in
        *:"$prefix/bin":* | *:"$prefix/bin/":*)
            first=$(command -v roost) || first=$prefix/bin/roost
            cmp -s "$first" "$prefix/bin/roost" || say "Another roost comes before it on PATH: $first"
            ;;
        *)
            say "That directory is not on PATH. Add this to your shell's profile:"
            say "  export PATH=$(quote "$prefix/bin"):\"\$PATH\""
            ;;
    esac
    say "A daemon that is running keeps its version until you run:"
    say "  $roost daemon restart"
    if [ -n "$from" ] && [ -n "$key" ]; then
        say "To upgrade from the same location later:"
        say "  $roost upgrade --from $(quote "$from") --key $key"
    fi
}

main() {
    set -eu
    umask 022
    readonly VERSION_PATTERN='[0-9][0-9A-Za-z.+-]*'
    parse "$@"

    scratch=$(mktemp -d "${TMPDIR:-/tmp}/roost-install.XXXXXX")
    trap clean_up EXIT
    trap 'exit 1' HUP INT TERM

    if [ -n "$from" ]; then
        take_download
    elif [ -n "$archive" ]; then
        take_archive
    else
        take_own_directory
    fi
    stage
    commit
    advise
}

# The braces keep a cut in this line from running main without its arguments.
{ main "$@"; }
