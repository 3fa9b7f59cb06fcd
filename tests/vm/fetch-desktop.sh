#!/bin/bash
# Makes IMAGE a file system with Debian's unmodified Mesa, three compositors and some
# programs that draw. The packages are only unpacked, from the mirror that the kernels'
# TREE uses. Needs root.
#
# usage: fetch-desktop.sh TREE IMAGE
set -euo pipefail
tree=$1 image=$2

packages=(
    libegl-mesa0 libgl1-mesa-dri libgles2 libglx-mesa0 mesa-vulkan-drivers
    kwin-wayland sway weston xwayland
    dash dbus-daemon fonts-dejavu-core seatd
    glmark2-es2-wayland mesa-utils-bin vulkan-tools
)
mirror=$(grep -o -m1 '[a-z]*://[^ ]*' "$tree/etc/apt/sources.list")

root=$(mktemp -d "$image.XXXXXX")
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
mmdebstrap --variant=extract --include="${packages[*]}" trixie "$root" "$mirror"

rm -rf "$root"/usr/share/{doc,locale,man}
mkdir -p "$root/opt"
touch "$root/etc/passwd"
# The packages' own scripts would have made these.
echo 0123456789abcdef0123456789abcdef >"$root/etc/machine-id"
for library in blas/libblas.so.3 lapack/liblapack.so.3; do
    ln -sf "$library" "$root/usr/lib/x86_64-linux-gnu/"
done

mkfs.erofs --quiet "$image.partial" "$root"
# The guest sees it as persistent memory, which comes in steps of this size.
truncate --size %16M "$image.partial"
mv "$image.partial" "$image"
