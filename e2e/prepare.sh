#!/bin/sh
# Installs the packages that the lab needs and this machine lacks, or says which they are. Run it as root.
set -eu

missing=
command -v debootstrap >/dev/null || missing="$missing debootstrap"
command -v mkfs.ext4 >/dev/null || missing="$missing e2fsprogs"

if command -v apt-get >/dev/null; then
	set -- /usr/share/keyrings/debian-archive-keyring.*
	[ -e "$1" ] || missing="$missing debian-archive-keyring"
	[ -n "$missing" ] || exit 0
	echo "Installing for the lab:$missing" >&2
	apt-get update -qq
	# shellcheck disable=SC2086 # one word for each package
	DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
elif [ -n "$missing" ]; then
	echo "The lab needs these packages:$missing" >&2
	echo "  install them, for instance with: dnf install$missing" >&2
	exit 1
fi
