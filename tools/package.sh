#!/usr/bin/env bash
# package.sh [BUILD [OUT]]: packs a finished build as a tarball, a .deb and a wheel. It compiles nothing.
set -euo pipefail
build=$(realpath "${1:-$(dirname "$0")/../build}")
out=$(realpath --canonicalize-missing "${2:-$build/dist}")
source "$(dirname "$0")/common.sh"
umask 022

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
version=$("$build/torchtrace" --version | cut -d' ' -f2)
name=torchtrace-$version-linux-x86_64
tree=$work/$name

refuse() { echo "$0: $*" >&2 && exit 1; }

stage() {
  cmake --install "$build" --prefix "$tree" --strip >/dev/null
  [[ -f $tree/lib/torchtrace/libtorchtrace_cupti.so ]] ||
    refuse "the build has no CUPTI shim. tools/quickstart.sh fetches the headers that it needs."
  local others
  others=$(objdump -p "$tree/bin/torchtrace" | awk '$1 == "NEEDED" && $2 !~ /^(libc|libm|ld-linux-x86-64)\.so/ {print $2}')
  [[ -z $others ]] || refuse "the program needs ${others//$'\n'/ }. Build with -DTORCHTRACE_STATIC=ON."
  ! grep 'before you pass this build on' "$tree/share/doc/torchtrace/third-party/README" >&2 ||
    refuse "a licence is missing. Build with Debian's or Ubuntu's packages, /usr/share/doc included."
  # The packages ask for what the program does, which depends on where it was built.
  glibc=$(objdump -T "$tree/bin/torchtrace" | grep -oP 'GLIBC_\K2\.\d+' | sort -uV | tail -1)
}

pack_tarball() {
  tar --create --gzip --sort=name --owner=0 --group=0 --file "$out/$name.tar.gz" -C "$work" "$name"
}

pack_deb() {
  local root=$work/deb
  mkdir -p "$root/DEBIAN"
  cp -r "$tree" "$root/usr"
  gzip -9n "$root/usr/share/man/man1/torchtrace.1"
  mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
  ln -s third-party/README "$root/usr/share/doc/torchtrace/copyright"
  cat >"$root/DEBIAN/control" <<EOF
Package: torchtrace
Version: $version
Architecture: amd64
Maintainer: ${DEBEMAIL:-The torchtrace project}
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: libc6 (>= $glibc)
Section: devel
Priority: optional
Description: shows where a running PyTorch job's time and memory go
 It watches the job from outside, with eBPF. The job needs no import, flag or
 restart.
EOF
  dpkg-deb --root-owner-group -Zgzip --build "$root" "$out/torchtrace_${version}_amd64.deb" >/dev/null
}

pack_wheel() {
  .venv/bin/python -c 'import scikit_build_core' 2>/dev/null || make_venv .venv -r tools/requirements-package.txt
  .venv/bin/python - "$out" "$tree" "${glibc/./_}" >/dev/null <<'EOF'
import sys
from scikit_build_core.build import build_wheel
out, tree, glibc = sys.argv[1:]
build_wheel(out, {
    "cmake.source-dir": "tools/packaging/prebuilt",
    "cmake.define.TORCHTRACE_TREE": tree,
    "cmake.args": "--no-warn-unused-cli",
    "wheel.tags": f"py3-none-manylinux_{glibc}_x86_64",
})
EOF
}

mkdir -p "$out"
stage
pack_tarball
pack_deb
pack_wheel
ls "$out"/torchtrace[-_]"$version"[-_]*
