#!/usr/bin/env bash
# Installs the named outside programs into .tools/. A part is installed again only when what defines it changes.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
tools=$(cd "$here/../../.." && pwd)/.tools

golangci_lint=github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

need() {
	command -v "$1" >/dev/null || { echo "$1 is not installed: $2" >&2; exit 1; }
}

jars() {
	need mvn "install Maven and a JDK, version 17 or later"
	mvn --batch-mode --quiet --file "$here/$1/pom.xml" \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory="$tools/$1/${2:-}"
}

install_lint() { GOBIN="$tools/bin" go install "$golangci_lint"; }
install_kafka() { jars kafka; }
install_debezium() { jars debezium postgres; } # Kafka Connect wants a folder per plugin

install_kernel() {
	jars kernel
	javac -Xlint:all,-path,-processing,-classfile -Werror -cp "$tools/kernel/*" -d "$tools/kernel" "$here/kernel/ReadDelta.java"
}

install_conda() {
	need micromamba "see https://mamba.readthedocs.io"
	micromamba create --yes --quiet --prefix "$tools/conda" --override-channels --channel conda-forge --file "$here/conda/packages.txt"
}

install_python() {
	python3 -m venv "$tools/python"
	"$tools/python/bin/pip" install --quiet --requirement "$here/python/requirements.txt"
}

# Prints what defines a part.
definition() {
	case $1 in
	lint) echo "$golangci_lint" ;;
	python) cat "$here/python/requirements.txt" ;;
	*) cat "$here/$1"/* ;;
	esac
}

mkdir -p "$tools/installed"
for part in "$@"; do
	if [[ $part == postgres ]]; then
		compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null ||
			{ echo "Postgres is not installed: apt-get install postgresql" >&2; exit 1; }
		continue
	fi
	stamp=$tools/installed/$part
	sum=$(definition "$part" | sha256sum)
	if [[ ! -f $stamp || $(<"$stamp") != "$sum" ]]; then
		echo "installing $part into $tools"
		rm -rf "$stamp" "${tools:?}/$part"
		"install_$part"
		echo "$sum" >"$stamp"
	fi
done
