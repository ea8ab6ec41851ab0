# shellcheck shell=bash
# What the scripts in this folder share: installing packages, and building in build/.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
build=$root/build${PANOHEAP_ARM64:+-arm64} # scripts/on-arm64 sets that
jobs=$(nproc)
# Debian's modules belong to Debian's Python, which may not be the first on PATH.
export PYTHON=${PYTHON:-/usr/bin/python3} PYTHONDONTWRITEBYTECODE=1

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 2; }

# Prints the comment that opens the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

# missing_packages GROUP...
# Prints the entries of packages.txt, such as `old|new`, of which no name is installed.
missing_packages() {
    dpkg-query -W -f '${db:Status-Status} ${Package}\n' | awk -v groups=" $* " '
        FILENAME == "-" { if ($1 == "installed") installed[$2] = 1; next }
        index(groups, " " $1 " ") {
            for (i = 2; i <= NF; i++) {
                found = 0
                for (n = split($i, names, "|"); n; n--) found += names[n] in installed
                if (!found) print $i
            }
        }' - "$root/scripts/packages.txt" | sort -u
}

# available_names ENTRY...
# Prints for each entry the first of its names that this release has, or else its last.
available_names() {
    local entry name names
    for entry; do
        IFS='|' read -ra names <<<"$entry"
        for name in "${names[@]}"; do
            [[ $entry == *'|'* && $(apt-cache show "$name" 2>/dev/null) != Package:* ]] || break
        done
        echo "$name"
    done
}

# install_packages GROUP...
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "this is not Debian; if something is missing, see '$*' in scripts/packages.txt"
        return
    fi
    local missing names apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0
                       -o DPkg::Lock::Timeout=300)
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    mapfile -t names < <(available_names "${missing[@]}")
    local by_hand="As root, run: apt-get update && apt-get install"
    if ((EUID)); then
        command -v sudo >/dev/null || die "packages are missing. $by_hand ${names[*]}"
        apt=(sudo "${apt[@]}")
    fi
    say "installing ${names[*]}"
    local install=("${apt[@]}" install -y --no-install-recommends)
    # A new machine has no package lists, and an old one has stale ones.
    if ! "${install[@]}" --download-only "${names[@]}" >/dev/null 2>&1; then
        "${apt[@]}" update || say "apt-get update failed; trying with the lists as they are"
        mapfile -t names < <(available_names "${missing[@]}")
    fi
    "${install[@]}" "${names[@]}" >/dev/null || die "that failed. $by_hand ${names[*]}"
}

# Only a history needs DuckDB, so the rest goes on without it.
install_duckdb() { "$root/scripts/get-duckdb" --if-missing "$build" || true; }

# conda_create FOLDER SPEC...
# Installs from conda-forge alone, with whichever client is on the path.
conda_create() {
    local client
    client=$(type -P micromamba mamba conda | head -n 1 || true)
    [[ $client ]] || die "'${*:2}' comes from conda-forge; put micromamba, mamba or conda on the path"
    say "installing ${*:2} in $1"
    "$client" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge \
        "${@:2}" >&2 || die "$client could not install that"
}

find_mirror() {
    # shellcheck disable=SC2016 # apt fills this in
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | sed -n 1p
}

is_configured() {
    [[ -f $root/configure ]] && grep -qsxF "abs_top_builddir = $build" "$build/Makefile"
}

# configure_afresh [OPTION...]
configure_afresh() {
    say "configuring in $build"
    [[ -f $root/configure ]] || autoreconf --install "$root" 2>&1 | sed '/: installing /d' >&2
    mkdir -p "$build"
    (cd "$build" && ../configure --quiet "$@") || die "configure failed; see $build/config.log"
    build_targets clean 2>/dev/null
}

configure_build() {
    local options=(--disable-werror)
    [[ ! ${PANOHEAP_ARM64:-} ]] || options=(--enable-werror --host=aarch64-linux-gnu)
    is_configured || configure_afresh "${options[@]}"
}

# build_targets TARGET...
# One at a time: `all` runs a second make, which would race with the first for the same objects.
build_targets() {
    local target
    for target; do
        make -C "$build" --no-print-directory --silent -j"$jobs" "$target" >&2 || return
    done
}
