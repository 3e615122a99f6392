name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.target }}
    strategy:
      matrix:
        # A program needs the glibc that it was built with, or a later one. Debian 11 has 2.31.
        include:
          - target: x86_64-unknown-linux-gnu
            runner: ubuntu-24.04
            container: rust:1.95-bullseye
          - target: aarch64-unknown-linux-gnu
            runner: ubuntu-24.04-arm
            container: rust:1.95-bullseye
          - target: x86_64-apple-darwin
            runner: macos-15-intel
          - target: aarch64-apple-darwin
            runner: macos-15
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    env:
      TARGET: ${{ matrix.target }}
      RUSTUP_TOOLCHAIN: 1.95.0
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - name: Check the tag against the version
        run: |
          package=$(cargo pkgid --locked -p roost)
          version=${package##*[#@]}
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but Cargo.toml has version $version"
            exit 1
          fi
      - if: matrix.target == 'x86_64-unknown-linux-gnu'
        run: apt-get update && apt-get install -y --no-install-recommends python3 valgrind bolt-22 libbolt-22-dev
      - run: make release
      - run: release/pack.sh target/release "$TARGET" dist
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: dist/*.tar.gz
          if-no-files-found: error

  # The key is kept from the jobs that run the dependencies' build scripts.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - name: Sign
        id: sign
        env:
          RELEASE_KEY: ${{ secrets.RELEASE_KEY }}
        run: |
          if [[ -z $RELEASE_KEY ]]; then
            echo "::error::The secret RELEASE_KEY is not set; docs/install.md says how to make it"
            exit 1
          fi
          file=$(mktemp "$RUNNER_TEMP/key.XXXXXX")
          trap 'rm -f "$file"' EXIT
          printf '%s\n' "$RELEASE_KEY" >"$file"
          public=$(release/sign.sh "$file" dist)
          echo "public=$public" >>"$GITHUB_OUTPUT"
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          PUBLIC_KEY: ${{ steps.sign.outputs.public }}
        run: |
          flags=(--verify-tag --title "roost ${GITHUB_REF_NAME#v}")
          # A pre-release never becomes the latest.
          [[ ${GITHUB_REF_NAME%%+*} != *-* ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" \
            --notes "CHANGELOG.md lists the changes. SHA256SUMS is signed with \`$PUBLIC_KEY\`." \
            dist/* install.sh
