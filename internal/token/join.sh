set -eu
umask 077
export HOME="${HOME:-/root}"
prefix=${KEELSON_PREFIX:-/usr/local}
work=

say() { printf 'keelson: %s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null 2>&1; }
fail() {
  say "$*"
  say "to try again, run: sudo $self"
  exit 1
}

# The network or the masters may not be up yet. Status 2 means that waiting will not help.
retry() {
  for pause in 0 10 20 40 60 120 120 240; do
    sleep $pause
    if "$@"; then return 0; elif [ $? = 2 ]; then break; fi
  done
  return 1
}

copy_with_cli() {
  case $object in
  s3://*) has aws && aws s3 cp --only-show-errors ${endpoint:+--endpoint-url "$endpoint"} "$object" "$1" ;;
  gs://*)
    if has gcloud; then
      env ${endpoint:+"CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE=$endpoint/storage/v1/"} gcloud storage cp --quiet "$object" "$1"
    else
      [ -z "$endpoint" ] && has gsutil && gsutil -q cp "$object" "$1"
    fi
    ;;
  *) false ;;
  esac
}

download() {
  if copy_with_cli "$1"; then
    return 0
  elif has curl; then
    curl --fail --silent --show-error --globoff --location --connect-timeout 20 --speed-limit 1024 --speed-time 60 --output "$1" "$url" || return 1
  elif has wget; then
    wget -q -T 60 -O "$1" "$url" || return 1
  else
    say "this machine has neither curl nor wget"
    # The cloud's command may yet succeed.
    [ -z "$object" ] || return 1
    return 2
  fi
}

place() {
  chmod 755 "$1"
  sync "$1"
  mv -f "$1" "$2"
}

install_keelson() {
  (umask 022 && mkdir -p "$prefix/bin" "$prefix/lib/keelson")
  work=$(mktemp -d "$prefix/lib/keelson/.download.XXXXXX")
  program=$work/download
  retry download "$program" || fail "cannot download $shown"
  got=$(sha256sum <"$program")
  [ "${got%% *}" = "$sha256" ] || fail "$shown has the SHA-256 ${got%% *}, not $sha256; nothing was installed"
  if gzip -t <"$program" 2>/dev/null; then
    mkdir "$work/tree"
    tar -xzof "$program" -C "$work/tree" || fail "cannot unpack $shown"
    program=$(find "$work/tree" -type f -name bootstrap -perm -100)
    [ -f "$program" ] || fail "$shown must hold exactly one program named bootstrap"
  fi
  chmod 755 "$program"
  "$program" version >/dev/null || fail "the bootstrap in $shown does not run on this $(uname -m) machine"
  # With these, join need not get them from the masters, which may be of another architecture.
  for name in baton checkpointer controller proxy; do
    for file in "${program%/*}/$name" "${program%/*}/../lib/keelson/$name"; do
      case $program in "$work"/tree/*) [ ! -f "$file" ] || place "$file" "$prefix/lib/keelson/$name" ;; esac
    done
  done
  bootstrap=$prefix/bin/bootstrap
  place "$program" "$bootstrap"
  say "installed $bootstrap from $shown"
}

# Every user can read a command's arguments, so the token is one only for a bootstrap that knows no other way.
join() (
  umask 022
  case $("$bootstrap" join --help) in
  *--token-file*) printf '%s\n' "$token" | "$bootstrap" join "$addresses" --token-file - ${node:+--node-name "$node"} ;;
  *) "$bootstrap" join "$addresses" --token "$token" ${node:+--node-name "$node"} ;;
  esac || exit 1
)

# cloud-init runs user data once. A run that a reboot cuts short is finished through the hook.
self=$(readlink -f "$0")
hook=${self%/*}/scripts/per-boot/keelson-join
mkdir -p "${hook%/*}"
ln -sf "$self" "$hook"
sync "$self" "${self%/*}" "${hook%/*}"
trap 'rm -rf "$hook" ${work:+"$work"}' EXIT
trap 'trap - EXIT; rm -rf ${work:+"$work"}; exit 1' HUP INT TERM

install_keelson
retry join || fail "this machine has not joined"
rm -f "$self"
