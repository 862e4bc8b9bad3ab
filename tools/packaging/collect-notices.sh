#!/usr/bin/env bash
# collect-notices.sh FOLDER FILE...: fills FOLDER with the licences of the packages that hold the files.
set -euo pipefail
folder=$1
shift

mapfile -t files < <(realpath "$@")
owners=$(dpkg-query --search "${files[@]}" 2>/dev/null || true)

# Prints the line for a file, and copies its package's licence.
collect() {
  local package source version
  if ! package=$(grep -m1 -F ": $1" <<<"$owners"); then
    echo "${1##*/}: NOT FROM A PACKAGE. Add its licence here before you pass this build on."
    return
  fi
  package=${package%%: *}
  read -r source version < <(dpkg-query --show --showformat='${source:Package} ${source:Version}\n' "$package")
  if cp "/usr/share/doc/${package%:*}/copyright" "$folder/$source" 2>/dev/null; then
    echo "$source=$version"
  else
    echo "$source=$version: ITS LICENCE IS NOT INSTALLED. Add it here before you pass this build on."
  fi
}

rm -rf "$folder"
mkdir -p "$folder/common-licenses"
libraries=$(for file in "${files[@]}"; do collect "$file"; done | sort -u)
for licence in /usr/share/common-licenses/*; do
  if grep -rqsw "common-licenses/${licence##*/}" "$folder"; then cp "$licence" "$folder/common-licenses"; fi
done
system=$(sed -n 's/^PRETTY_NAME="\(.*\)"/\1/p' /etc/os-release)
{
  cat "$(dirname "$0")/notices.txt"
  printf 'From %s:\n\n%s\n' "$system" "$libraries"
} >"$folder/README"
