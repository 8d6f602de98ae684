#!/bin/sh
# Runs a command of this checkout in an emulated QEMU guest that has Debian's kernel, cgroup v2 and no network.
# Run it as root, after the lab's cache is filled. The guest gets copies of bin, tools and that cache.
set -eu
[ $# -gt 0 ] || { echo "usage: $0 COMMAND..." >&2; exit 2; }
command -v qemu-system-x86_64 >/dev/null || { echo 'QEMU is missing: apt-get install qemu-system-x86' >&2; exit 1; }
cd "$(dirname "$0")/.."
cache=${KEELSON_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/keelson-lab}

debian=$cache.guest
if [ ! -d "$debian" ]; then
	rm -rf "$debian.new"
	unshare --mount --pid --fork debootstrap --variant=minbase \
		--include=debootstrap,e2fsprogs,linux-image-amd64,systemd-sysv bookworm "$debian.new" >/dev/null
	mv "$debian.new" "$debian"
fi

# The tree is made of hard links, so nothing below may write to a file that is already there.
work=$(mktemp -d "$cache.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
root=$work/root
cp -al "$debian" "$root"
mkdir -p "$root/keelson/e2e/lab" "$root/root/.cache"
cp -al "$cache" "$root/root/.cache/keelson-lab"
cp -a bin tools "$root/keelson"
cp "$(go env GOROOT)/bin/go" "$root/usr/local/bin"
printf '%s\0' "$@" >"$root/keelson/command"
printf '%s\n' loop br_netfilter >"$root/etc/modules-load.d/lab.conf"
cat >"$root/etc/systemd/system/command.service" <<'UNIT'
[Unit]
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
User=root
Environment=KEELSON_LAB_SLOWNESS=5
WorkingDirectory=/keelson
Delegate=yes
TasksMax=infinity
ExecStart=xargs --null --arg-file=command env
ExecStopPost=sh -c 'echo "guest: $SERVICE_RESULT"'
StandardOutput=tty
UNIT
mkfs.ext4 -q -d "$root" "$work/disk" 32G

# Of max, Westmere and qemu64, this processor started the control plane soonest.
qemu-system-x86_64 -accel tcg,tb-size=2048 -cpu Westmere -smp "$(nproc)" -m 8G -nic none -no-reboot \
	-display none -monitor none -serial stdio -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" \
	-kernel "$root/vmlinuz" -initrd "$root/initrd.img" \
	-append 'root=/dev/vda rw console=ttyS0 quiet mitigations=off systemd.unit=command.service' </dev/null | tee "$work/console"
grep -q '^guest: success' "$work/console"
