#!/bin/bash
# Makes TREE a small Debian system that holds the test kernels under /kernels
# and can build modules for all of them. The newest kernel's build tools need a
# newer libc than the host may have, hence a tree of its own. Needs root.
#
# usage: fetch-kernels.sh TREE
set -euo pipefail
tree=$1

in_tree() { chroot "$tree" "$@"; }

# The host's own mirror where it has a Debian one, else mmdebstrap's default.
host_mirror() {
    # shellcheck disable=SC2016 # apt expands the field
    apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sed -n '1s,/$,,p'
}

make_tree() {
    local mirror security
    mirror=$(host_mirror Debian)
    rm -rf --one-file-system "$tree"
    mmdebstrap --variant=apt \
        --include=ca-certificates,make,gcc-12,gcc-14,libelf1t64,libdw1t64,kmod,xz-utils \
        trixie "$tree" ${mirror:+"$mirror"}

    mirror=$(grep -o -m1 '[a-z]*://[^ ]*' "$tree/etc/apt/sources.list")
    security=$(host_mirror Debian-Security)
    cat >"$tree/etc/apt/sources.list" <<EOF
deb $mirror trixie-backports main
deb $mirror bookworm main
deb ${security:-$mirror-security} bookworm-security main
EOF
    cp /etc/hosts "$tree/etc/hosts"
    in_tree apt-get -q update
}

# Exact versions leave the archive, so a kernel is the latest of its series
# that has both an image and headers.
latest_release() {
    in_tree apt-cache pkgnames linux- |
        sed -En "s/^linux-(image|headers)-($1-amd64)\$/\2/p" |
        sort -V | uniq -d | tail -1
}

# Unpacks instead of installing: an installed kernel wants a boot loader.
fetch_kernel() {
    local name=$1 release parts
    release=$(latest_release "$2")
    if [ -z "$release" ]; then
        echo "Debian's archive has no kernel for the $name series" >&2
        exit 1
    fi
    parts=$(in_tree apt-cache depends "linux-image-$release" "linux-headers-$release" |
        grep -oE 'linux-(image|binary|modules|base|headers|kbuild)-[0-9][^ >]*' |
        grep -v unsigned | sort -u)

    # shellcheck disable=SC2016,SC2086 # expanded in the tree; one word a package
    in_tree sh -euc '
        folder=/kernels/$1 release=$2; shift 2
        mkdir -p "$folder/usr/lib" && cd "$folder" && ln -s usr/lib lib
        apt-get -q -o APT::Sandbox::User=root download "$@"
        for deb in *.deb; do
            dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink
            rm "$deb"
        done
        ln -s "$folder"/usr/src/linux-headers-* /usr/src/
        ln -s "$(find . -name "vmlinuz*" -type f | head -1)" vmlinuz
        depmod -b . "$release"
        echo "$release" >release' sh "$name" "$release" $parts
}

make_tree
fetch_kernel 6.1 '6\.1\.0-[0-9]+'
fetch_kernel 6.12 '6\.12\.[0-9]+\+deb12'
fetch_kernel newest '[0-9.]+\+deb13'
touch "$tree/complete"
