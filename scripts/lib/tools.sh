# shellcheck shell=bash
# Finds the programs that the scripts need, installs what is missing, and puts
# them on PATH. The order is PATH, micromamba or conda, then apt or brew.

# PostgreSQL will not run as root, so root's tools go where other users can read them.
if [ "$(id -u)" = 0 ]; then
  tools=${WALRELAY_TOOLS:-/var/cache/walrelay}
else
  tools=${WALRELAY_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/walrelay}
fi

say() { printf '%s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }

# use_from PROGRAM DIR...: puts the last DIR that holds PROGRAM first on PATH.
use_from() {
  local program=$1 dir found=
  shift
  for dir in "$@"; do
    if [ -x "$dir/$program" ]; then found=$dir; fi
  done
  [ -n "$found" ] && PATH=$found:$PATH
}

# conda_install NAME SPECS: installs into a folder of its own under $tools.
conda_install() {
  local manager log=$tools/$1.log
  for manager in micromamba conda; do
    have "$manager" || continue
    say "Installing $2 with $manager into $tools ..."
    mkdir -p "$tools" || return 1
    # shellcheck disable=SC2086 # there may be several
    if "$manager" create -q -y -p "$tools/$1" --override-channels -c conda-forge $2 >"$log" 2>&1; then return 0; fi
    say "That failed; see $log"
    rm -rf "${tools:?}/$1"
  done
  return 1
}

# system_install APT_PACKAGE BREW_FORMULA, where "-" means that there is none.
system_install() {
  local sudo=
  if [ "$(id -u)" != 0 ]; then sudo=sudo; fi
  if [ "$1" != - ] && have apt-get && { [ -z "$sudo" ] || have sudo; }; then
    say "Installing $1 with apt ..."
    $sudo apt-get update -qq >&2 &&
      $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$1" >&2
  elif [ "$2" != - ] && have brew; then
    say "Installing $2 with brew ..."
    brew install "$2" >&2
  else
    return 1
  fi
}

missing() {
  say "$1 is needed and could not be installed. Install $2, or install micromamba or conda, and run this again."
  exit 1
}

# need PROGRAM CONDA_SPEC APT_PACKAGE BREW_FORMULA, where "-" means that there is none.
need() {
  have "$1" || use_from "$1" "$tools/$1/bin" ||
    { [ "$2" != - ] && conda_install "$1" "$2" && use_from "$1" "$tools/$1/bin"; } ||
    { system_install "$3" "$4" && have "$1"; } ||
    missing "$1" "it on your PATH"
}

# Any Go from 1.21 on fetches the toolchain that go.mod asks for.
need_go() {
  have go || use_from go /usr/local/go/bin || need go go - go
  # Everything is compiled as a release is, so that the linters, the tests and scripts/build share one set of compiled packages.
  # Nothing here reads debug information, and scripts/test runs go vet by itself.
  export CGO_ENABLED=0 GOFLAGS="-trimpath -gcflags=all=-dwarf=false -vet=off ${GOFLAGS:-}"
}

# need_go_program PROGRAM PACKAGE@VERSION
need_go_program() {
  have "$1" || use_from "$1" "$tools/$1/bin" || {
    say "Building $1 into $tools ..."
    GOBIN=$tools/$1/bin go install "$2" && use_from "$1" "$tools/$1/bin"
  }
}

need_redis() { need redis-server redis-server redis-server redis; }

# Distributions keep the server's programs off PATH, or link only some of them.
use_installed_postgres() {
  local program=postgres link
  if have postgres; then
    program=$(command -v postgres)
    if link=$(readlink -f "$program" 2>/dev/null); then program=$link; fi
    use_from initdb "${program%/*}"
  else
    use_from initdb /usr/pgsql-1[4-9]/bin /usr/lib/postgresql/1[4-9]/bin \
      /usr/local/opt/postgresql@1[4-9]/bin /opt/homebrew/opt/postgresql@1[4-9]/bin
  fi && postgres --version | grep -Eq ' (1[4-9]|[2-9][0-9])'
}

# need_postgres [MAJOR]: any version from 14 on, or exactly that one.
need_postgres() {
  local major=${1:-17}
  if [ -z "${1:-}" ] && use_installed_postgres; then return; fi
  use_from initdb "/usr/lib/postgresql/$major/bin" "$tools/postgresql-$major/bin" ||
    { conda_install "postgresql-$major" "postgresql=$major" && use_from initdb "$tools/postgresql-$major/bin"; } ||
    { [ -z "${1:-}" ] && system_install postgresql "postgresql@$major" && use_installed_postgres; } ||
    missing PostgreSQL "its server, version ${1:-14 or later}"
}

# The servers behind the other sinks. Kvrocks stands in for the RedisJSON module, and kcat reads what goes to Kafka.
need_sinks() {
  need kvrocks kvrocks - -
  need meilisearch meilisearch - meilisearch
  have opensearch || need_kit opensearch opensearch=3.5.0
  need kcat - kcat kcat
  need_go_program nats-server github.com/nats-io/nats-server/v2@v2.15.3
}

# Node and Chromium are only for checking the dashboard.
need_browser() {
  need npm nodejs npm node
  [ -n "${CHROMIUM:-}" ] || have chromium || system_install chromium chromium || missing Chromium "it, or set CHROMIUM to its path"
  [ -d test/browser/node_modules ] || npm ci --silent --prefix test/browser
}

need_pgbouncer() { use_from pgbouncer /usr/sbin || need pgbouncer pgbouncer pgbouncer pgbouncer; }

# fetch_newer_wal2json FOLDER: Debian 12 has wal2json 2.5. Debian 13's 2.6 is for PostgreSQL 17
# and a newer C library, so FOLDER/bin gets a server that runs on that library.
fetch_newer_wal2json() (
  need_postgres 17
  server=$(dirname "$(command -v initdb)")
  mkdir -p "$1/lists/partial" "$1/bin" && cd "$1" || exit
  # shellcheck disable=SC2016 # apt expands it
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
  echo "deb [target=Packages] $mirror trixie main" >sources.list
  newer=(-qq -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=-
    -o "Dir::State::lists=$PWD/lists" -o "Dir::Cache=$PWD/cache")
  apt-get "${newer[@]}" update && apt-get "${newer[@]}" download postgresql-17-wal2json libc6 || exit
  for package in *.deb; do dpkg -x "$package" root || exit; done
  libraries=$(echo "$PWD"/root/usr/lib/*-linux-gnu)
  ln -sf "$server/initdb" bin/
  printf '#!/bin/sh\nexec %q --library-path %q %q "$@" -c %q\n' "$libraries"/ld-linux-*.so.? "$libraries" "$server/postgres" \
    "dynamic_library_path=$PWD/root/usr/lib/postgresql/17/lib:\$libdir" >bin/postgres
  chmod +x bin/postgres && rm -rf lists cache
) >&2

# need_plugins installs the output plugins and the extensions that tests use.
# It fails unless the PostgreSQL on PATH is Debian's own, which they are built for.
need_plugins() {
  local major package
  major=$(command -v postgres | sed -n 's|^/usr/lib/postgresql/\([0-9]*\)/bin/.*|\1|p')
  [ -n "$major" ] || return 1
  for package in wal2json decoderbufs postgis-3; do
    [ -e "/usr/lib/postgresql/$major/lib/$package.so" ] || system_install "postgresql-$major-$package" - || return 1
  done
  for package in postgis:postgis-3-scripts pg_repack:repack pg_partman:partman; do
    [ -e "/usr/share/postgresql/$major/extension/${package%:*}.control" ] ||
      system_install "postgresql-$major-${package#*:}" - || return 1
  done
  export WAL2JSON_2_6_POSTGRES=$tools/wal2json-2.6/bin
  [ -x "$WAL2JSON_2_6_POSTGRES/postgres" ] || fetch_newer_wal2json "$tools/wal2json-2.6"
}

need_lambda_emulator() {
  need_go_program aws-lambda-rie github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie@v0.0.0-20261030222936-bef5c4ba774d
}

need_apidiff() { need_go_program apidiff golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f; }

# need_kit PROGRAM CONDA_SPECS: programs whose versions must fit each other. They go last
# on PATH, since conda's folders also hold their own openssl, python and the like.
need_kit() {
  [ -x "$tools/$1/bin/$1" ] || conda_install "$1" "$2" || missing "$2" "them with conda"
  PATH=$PATH:$tools/$1/bin
}
