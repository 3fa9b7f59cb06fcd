#!/bin/bash
# Builds the test driver for one kernel of the tree that fetch-kernels.sh made.
# Needs root.
#
# usage: build-driver.sh TREE KERNEL FOLDER (a copy of tests/driver)
set -euo pipefail

# The mounts live in a namespace of their own, so they vanish with the build.
if [ -z "${IN_NAMESPACE:-}" ]; then
    IN_NAMESPACE=1 exec unshare --mount bash "$0" "$@"
fi

tree=$1 kernel=$2 folder=$3
trap 'chown -R --reference="$folder" "$folder"' EXIT
mount --bind "$folder" "$tree/mnt"
mount -t proc proc "$tree/proc"
chroot "$tree" make -s -j"$(nproc)" M=/mnt W=1 cmd_checkdoc= CONFIG_PAHOLE_VERSION=0 CONFIG_DEBUG_INFO_BTF_MODULES= \
    -C "/usr/src/linux-headers-$(cat "$tree/kernels/$kernel/release")" modules
