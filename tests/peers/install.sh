#!/usr/bin/env bash
# Installs the outside programs that the tests, the benchmark and the lints run.
set -euo pipefail

readonly LLAMA_CPP=9222
readonly GRPCURL=1.9.3
readonly NODE=24.16.0
readonly POSTGRESQL=18.6
readonly LITESTREAM=0.5.10
readonly PROMETHEUS=2.34.0
readonly PGVECTOR=0.8.1
readonly MODEL=HuggingFaceTB/SmolLM2-135M-Instruct
readonly MODEL_REVISION=12fd25f77366fa6b3b4b768ec3050bf629380bac
readonly EMBEDDER=sentence-transformers/all-MiniLM-L6-v2
readonly EMBEDDER_REVISION=1110a243fdf4706b3f48f1d95db1a4f5529b4d41
readonly OPENCODE_V1=1.19.5
readonly OPENCODE_V2=2.2.5
readonly MCP_PROXY=0.6.0
readonly BORE=0.6.0
readonly LITELLM=1.108.22
readonly CARGO_DENY=0.19.0
# The conformance suite and oidc-provider need Node 22, so they run on
# conda/bin/node. The other programs run on Node 20.
readonly NPM_PACKAGES=(
    @apify/mcpc@0.2.6
    @modelcontextprotocol/conformance@0.2.0-alpha.12
    @modelcontextprotocol/server-everything@2026.8.31
    @toon-format/spec@4.4.0
    mcporter@0.9.0
    oidc-provider@9.16.1
)

here=$(dirname "${BASH_SOURCE[0]}")
peers=${ROOST_PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/roost-peers}
[[ $peers == /* ]] || peers=$PWD/$peers
readonly here peers scratch=$peers/.scratch stamps=$peers/.stamps

usage() {
    cat <<EOF
usage: $0 GROUP...

Groups:
  test   conda/bin/llama-server, conda/bin/grpcurl, conda/bin/node, smol.gguf,
         opencode-v1, opencode-v2, litestream/bin/litestream,
         prometheus/bin/prometheus, venv/bin/python with an OTLP receiver's packages,
         minilm.gguf, postgres/bin/{initdb,postgres,psql} with pgvector and
         the npm packages; on PATH, chromium, chromedriver, tmux, lsof, curl,
         openssl, python3, faketime, strace, unshare, setpriv and systemd's tools
  bench  opencode-v1, opencode-v2, bin/mcp-proxy, bin/bore, litellm/bin/litellm
         and the npm packages; on x86-64 Linux, valgrind and BOLT
  lint   venv/bin/ruff, venv/bin/mypy and deny/bin/cargo-deny; on PATH, shellcheck

The npm packages are conformance, mcp-server-everything, mcporter and mcpc in
npm/node_modules/.bin, and oidc-provider and @toon-format/spec beside that.

Paths are relative to \$ROOST_PEERS ($peers).
Programs missing from PATH are installed with apt-get.
EOF
}

die() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

apt_install() {
    have apt-get || die "cannot install $*: apt-get is not on PATH" \
        "install the equivalent with your package manager, then run this again"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get)
    if ((EUID != 0)); then
        have sudo || die "cannot install $*: not root, and sudo is not on PATH" \
            "as root, run: apt-get install $*"
        apt=(sudo "${apt[@]}")
    fi
    "${apt[@]}" update
    # A service that a package starts must not inherit the lock.
    "${apt[@]}" install -y --no-install-recommends "$@" 9>&-
}

# need_programs PROGRAM[:DEBIAN_PACKAGE]...
need_programs() {
    local entry missing=()
    for entry in "$@"; do
        have "${entry%:*}" || missing+=("${entry#*:}")
    done
    ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

# once NAME VERSION INSTALLER [PRODUCT...]
#
# Runs the INSTALLER function unless it has finished for this VERSION and every
# PRODUCT is still there. The stamp is absent while it runs, so an interrupted
# install is redone; installers therefore start by discarding what they find.
once() {
    local name=$1 version=$2 installer=$3 stamp=$stamps/$1 product
    shift 3
    for product in "$@"; do
        [[ -e $peers/$product ]] || rm -f "$stamp"
    done
    if [[ -f $stamp && $(<"$stamp") == "$version" ]]; then
        return
    fi

    echo "installing $name in $peers" >&2
    rm -rf "$stamp" "$scratch"
    mkdir -p "$stamps" "$scratch"
    "$installer"
    rm -rf "$scratch"
    echo "$version" >"$stamp"
}

# venv_create DIRECTORY PIP_ARGUMENT...
venv_create() {
    local venv=$peers/$1
    shift
    need_programs python3
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        die "$(python3 --version) is too old" "put Python 3.11 or later first on PATH"
    # Debian ships this part of the standard library separately.
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
    rm -rf "$venv"
    python3 -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

install_venv() {
    venv_create venv --requirement "$here/requirements.txt"
}

# conda_create PREFIX PACKAGE...
conda_create() {
    local prefix=$peers/$1
    shift
    have micromamba || die "cannot install $*: micromamba is not on PATH" \
        "install micromamba, then run this again"
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" \
        --override-channels --channel conda-forge "$@"
}

install_conda() {
    # The solver would pick a multi-gigabyte CUDA build on a machine with a GPU.
    local llama=llama.cpp=$LLAMA_CPP
    [[ $OSTYPE != linux* ]] || llama+='=cpu*'
    conda_create conda "$llama" "grpcurl=$GRPCURL" "nodejs=$NODE"
}

install_postgres() {
    conda_create postgres "postgresql=$POSTGRESQL" "pgvector=$PGVECTOR"
}

install_litestream() {
    conda_create litestream "litestream=$LITESTREAM"
}

install_prometheus() {
    conda_create prometheus "prometheus=$PROMETHEUS"
}

install_deny() {
    conda_create deny "cargo-deny=$CARGO_DENY"
}

# install_gguf FILE REPOSITORY REVISION CONVERTER
install_gguf() {
    local file=$1 repository=$2 revision=$3 converter=$4
    # The model is public, so the user's token and cache stay out of it.
    # The timeout is set since one of over 24 days, as "never", overflows in the client.
    HF_HOME=$scratch/hf HF_HUB_DISABLE_IMPLICIT_TOKEN=1 HF_HUB_ETAG_TIMEOUT=1800 \
        HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_UPDATE_CHECK=1 \
        "$peers/venv/bin/hf" download --quiet "$repository" \
        config.json model.safetensors tokenizer.json tokenizer_config.json \
        --revision "$revision" --local-dir "$scratch/checkpoint" >/dev/null
    "$peers/venv/bin/python" -B "$here/$converter" "$scratch/checkpoint" "$scratch/$file"
    mv "$scratch/$file" "$peers/$file"
}

install_model() {
    install_gguf smol.gguf "$MODEL" "$MODEL_REVISION" to_gguf.py
}

install_embedder() {
    install_gguf minilm.gguf "$EMBEDDER" "$EMBEDDER_REVISION" bert_to_gguf.py
}

# Prints the suffix of the OpenCode npm packages that suit this machine.
opencode_platform() {
    local platform
    case $(uname -sm) in
        'Linux x86_64')
            platform=linux-x64
            grep -qw avx2 /proc/cpuinfo || platform+=-baseline
            ;;
        'Linux aarch64') platform=linux-arm64 ;;
        'Darwin x86_64') platform=darwin-x64 ;;
        'Darwin arm64') platform=darwin-arm64 ;;
        *) die "no OpenCode build for $(uname -sm)" "use Linux or macOS on x86-64 or Arm64" ;;
    esac
    [[ $OSTYPE != linux-musl* ]] || platform+=-musl
    echo "$platform"
}

# install_opencode NAME PACKAGE_PREFIX VERSION
#
# Unpacks the native package alone: no install script runs, and no launcher
# adds to the time and memory that the benchmark measures.
install_opencode() {
    local name=$1 platform
    platform=$(opencode_platform)
    need_programs npm
    npm pack --loglevel=error --pack-destination "$scratch" "$2-$platform@$3" >/dev/null
    tar -xzf "$scratch"/*.tgz -C "$scratch"
    rm -rf "$peers/npm/$name"
    mkdir -p "$peers/npm"
    mv "$scratch/package" "$peers/npm/$name"
    ln -sfn "npm/$name/bin/opencode" "$peers/$name"
}

install_opencode_v1() {
    install_opencode opencode-v1 opencode "$OPENCODE_V1"
}

install_opencode_v2() {
    install_opencode opencode-v2 @opencode/cli "$OPENCODE_V2"
}

install_npm_packages() {
    need_programs npm
    rm -rf "$peers"/npm/{node_modules,package.json,package-lock.json}
    mkdir -p "$peers/npm"
    npm install --loglevel=error --prefix "$peers/npm" --ignore-scripts \
        --no-audit --no-fund --save-exact "${NPM_PACKAGES[@]}" >/dev/null
}

# cargo_install CRATE@VERSION
cargo_install() {
    have cargo || die "$1 needs cargo, which is not on PATH" \
        "install Rust, then run this again"
    cargo install --quiet "$1" --locked --no-default-features \
        --force --root "$peers" --target-dir "$scratch/target"
}

install_mcp_proxy() {
    cargo_install "mcp-proxy@$MCP_PROXY"
}

install_litellm() {
    venv_create litellm "litellm[proxy]==$LITELLM"
}

install_bore() {
    cargo_install "bore-cli@$BORE"
}

# The test and bench groups share one node_modules, so each gets the whole set.
need_npm_packages() {
    once npm-packages "${NPM_PACKAGES[*]}" install_npm_packages \
        npm/node_modules/.bin/{conformance,mcp-server-everything,mcporter,mcpc} \
        npm/node_modules/{@toon-format/spec,oidc-provider}
}

need_venv() {
    once venv "$(cksum <"$here/requirements.txt")" install_venv \
        venv/bin/{python,hf,mypy,ruff}
}

need_opencode() {
    once opencode-v1 "$OPENCODE_V1" install_opencode_v1 opencode-v1
    once opencode-v2 "$OPENCODE_V2" install_opencode_v2 opencode-v2
}

# What `make release` needs on x86-64 Linux.
need_tuners() {
    need_programs valgrind
    [[ -n ${BOLT:-} || -e /usr/lib/llvm-22/lib/libbolt_rt_instr.a ]] || apt_install bolt-22 libbolt-22-dev
}

group_test() {
    local programs=(chromium chromedriver:chromium-driver tmux lsof curl openssl python3)
    [[ $OSTYPE != linux* ]] ||
        programs+=(faketime strace systemd-{analyze,socket-activate}:systemd {unshare,setpriv}:util-linux)
    need_programs "${programs[@]}"
    once conda "$LLAMA_CPP $GRPCURL $NODE" install_conda conda/bin/{llama-server,grpcurl,node}
    once postgres "$POSTGRESQL $PGVECTOR" install_postgres postgres/bin/{initdb,postgres,psql}
    once litestream "$LITESTREAM" install_litestream litestream/bin/litestream
    need_opencode
    once prometheus "$PROMETHEUS" install_prometheus prometheus/bin/prometheus
    need_npm_packages
    need_venv
    once model "$MODEL_REVISION $(cat "$here"/{conversion,to_gguf}.py | cksum)" \
        install_model smol.gguf
    once embedder "$EMBEDDER_REVISION $(cat "$here"/{conversion,bert_to_gguf}.py | cksum)" \
        install_embedder minilm.gguf
}

group_bench() {
    [[ $(uname -sm) != 'Linux x86_64' ]] || need_tuners
    need_opencode
    need_npm_packages
    once mcp-proxy "$MCP_PROXY" install_mcp_proxy bin/mcp-proxy
    once bore "$BORE" install_bore bin/bore
    once litellm "$LITELLM" install_litellm litellm/bin/litellm
}

group_lint() {
    need_programs shellcheck
    once deny "$CARGO_DENY" install_deny deny/bin/cargo-deny
    need_venv
}

main() {
    if (($# == 0)); then
        usage >&2
        exit 2
    fi
    local group
    for group in "$@"; do
        case $group in
            test | bench | lint) ;;
            -h | --help)
                usage
                exit
                ;;
            *)
                echo "error: no group named '$group'" >&2
                usage >&2
                exit 2
                ;;
        esac
    done

    # Concurrent runs take turns, where flock exists; macOS has none.
    mkdir -p "$peers"
    exec 9>"$peers/.lock"
    if have flock; then
        flock 9
    fi

    for group in "$@"; do
        "group_$group"
    done
}

main "$@"
