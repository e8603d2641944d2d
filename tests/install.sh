# shellcheck shell=bash
# Installs the outside clients and builds their drivers, all under $cache. Sourced by `run`.
: "${here:?}" "${cache:?}"

# step NAME INPUT...: runs install_NAME, unless it has already succeeded with these same inputs.
step() {
  local name=$1 digest
  shift
  digest=$({
    declare -f "install_$name"
    cd "$here" && find "$@" -type f -print0 | sort -z | xargs -0 sha256sum
  } | sha256sum)
  [[ -f $cache/$name.done && $(<"$cache/$name.done") == "$digest" ]] && return
  echo "installing: $name" >&2
  rm -f "$cache/$name.done"
  "install_$name"
  echo "$digest" >"$cache/$name.done"
}

install_python() {
  python3 -m venv "$cache/python"
  "$cache/python/bin/pip" install --quiet --disable-pip-version-check -r "$here/requirements.txt"
}

install_jars() {
  rm -rf "$cache/jars"
  mvn --quiet --batch-mode -f "$here/java/pom.xml" -Djars="$cache/jars" \
    dependency:copy-dependencies@kafka dependency:copy-dependencies@jdbc dependency:copy-dependencies@spark
}

install_debezium() {
  rm -rf "$cache/debezium"
  mvn --quiet --batch-mode -f "$here/java/pom.xml" -Djars="$cache/jars" dependency:unpack \
    -Dartifact=io.debezium:debezium-connector-postgres:3.7.1.Final:tar.gz:plugin \
    -DoutputDirectory="$cache/debezium" -Dmdep.overWriteReleases
}

# compile_java DIRECTORY [JAVAC_OPTION]...
compile_java() {
  rm -rf "$1"
  javac --release 17 -proc:none -cp "$cache/jars/kafka/*" -d "$@" "$here"/java/*.java
}

install_java() {
  compile_java "$cache/classes"
}

install_go() {
  (cd "$here/go" && go build -o "$cache/go/" ./franz ./pgx ./registry ./sarama)
}

install_npm() {
  mkdir -p "$cache/node"
  cp "$here"/node/package{,-lock}.json "$cache/node"
  (cd "$cache/node" && npm ci --silent --no-audit --no-fund)
}

# Node looks for packages beside the script, so the script goes to them.
install_node() {
  cp "$here"/node/{driver.js,postgres.js,tsconfig.json} "$cache/node"
}

# Conditional writes are atomic from 4.18 on.
install_seaweedfs() {
  if ! command -v micromamba >/dev/null; then
    echo "install micromamba, or put SeaweedFS's weed (4.18 or later) on PATH" >&2
    return 1
  fi
  micromamba create --quiet --yes --prefix "$cache/seaweedfs" --channel conda-forge 'seaweedfs>=4.18'
}

# unpack PROGRAM PACKAGE...: gets a program from the distribution without installing it, which needs no root.
unpack() {
  local program=$1 root=$cache/$1 package
  shift
  command -v "$program" >/dev/null || [[ -x $root/bin/$program ]] && return
  local apt=(apt-get -qq -o "Dir::State::lists=$root/lists" -o "Dir::Cache=$root" -o "APT::Sandbox::User=$(id -un)")
  if ! command -v apt-get >/dev/null; then
    echo "install $program, and put it on PATH" >&2
    return 1
  fi
  mkdir -p "$root"/{lists/partial,bin}
  (cd "$root" && "${apt[@]}" update && "${apt[@]}" download "$@")
  for package in "$root"/*.deb; do dpkg-deb --extract "$package" "$root"; done
  printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' \
    "$root/usr/lib/$(uname -m)-linux-gnu" "$root/usr/bin/$program" >"$root/bin/$program"
  chmod +x "$root/bin/$program"
}

install_clients() {
  mkdir -p "$cache"
  (
    flock 9
    step python requirements.txt
    step jars java/pom.xml
    step debezium java/pom.xml
    step java java
    step go go
    step npm node/package.json node/package-lock.json
    step node node
    command -v weed >/dev/null || [[ -x $cache/seaweedfs/bin/weed ]] || install_seaweedfs
    unpack kcat kcat librdkafka1 libyajl2 libsasl2-2
    unpack promtool prometheus
  ) 9>"$cache/lock"
}
