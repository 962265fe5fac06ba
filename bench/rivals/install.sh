#!/usr/bin/env bash
# Installs rivals from PyPI: install.sh FOLDER [duckdb] [ballista] [spark]. With none named, all three.
# Spark needs Java 17 or later. Ballista needs micromamba where glibc is older than 2.39.
set -euo pipefail

if [ $# -eq 0 ]; then
  echo "usage: $0 FOLDER [duckdb] [ballista] [spark]" >&2
  exit 2
fi
mkdir -p "$1"
folder=$(realpath "$1")
shift
[ $# -gt 0 ] || set -- duckdb ballista spark

# environment NAME PACKAGE...
environment() {
  python3 -m venv "$folder/$1"
  "$folder/$1/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile "${@:2}"
}

# launcher NAME WORD...: a script that runs the words, followed by its own arguments.
launcher() {
  { echo '#!/usr/bin/env bash'; echo "exec $(printf '%q ' "${@:2}")\"\$@\""; } >"$folder/$1"
  chmod +x "$folder/$1"
}

install_duckdb() {
  environment duckdb duckdb==2.0.1
  launcher python "$folder/duckdb/bin/python"
}

install_spark() {
  command -v java >/dev/null || { echo "Spark needs java on the PATH" >&2; exit 1; }
  environment spark pyspark==4.3.0
}

install_ballista() {
  local python=$folder/ballista/bin/python glibc=2.39 machine libraries
  machine=$(uname -m)
  environment ballista datafusion==54.0.0 pyarrow
  # Naming the platform gets the wheel even where the system's glibc is too old for it.
  "$python" -m pip install --quiet --disable-pip-version-check --upgrade --no-deps --only-binary :all: \
    --platform "manylinux_${glibc/./_}_$machine" ballista==54.1.0 \
    --target "$("$python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')"
  if "$python" -c 'import ballista' 2>/dev/null; then
    launcher ballista-python "$python"
    return
  fi
  micromamba create --quiet --yes --prefix "$folder/glibc" --channel conda-forge "sysroot_linux-64=$glibc"
  libraries=$folder/glibc/$machine-conda-linux-gnu/sysroot/lib64
  launcher ballista-python "$libraries/ld-linux-x86-64.so.2" --library-path \
    "$libraries:/usr/lib/$machine-linux-gnu:/usr/lib64:$("$python" -c 'import sys; print(sys.base_prefix)')/lib" "$python"
  "$folder/ballista-python" -c 'import ballista'
}

for rival; do
  case $rival in
    duckdb | ballista | spark) "install_$rival"; echo "installed $rival in $folder" ;;
    *) echo "the rivals are duckdb, ballista and spark, not $rival" >&2; exit 2 ;;
  esac
done
