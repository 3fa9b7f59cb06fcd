#!/bin/busybox sh
# shellcheck shell=sh
# The guest's first process: runs /script on the console, and powers off.
/bin/busybox --install -s /bin
export PATH=/bin TERM=xterm-256color

mkdir -p /proc /sys /dev /etc /tmp /sbin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir -p /dev/pts
mount -t devpts devpts /dev/pts
mount -t tracefs tracefs /sys/kernel/tracing
mount -t cgroup2 cgroup2 /sys/fs/cgroup
chmod 1777 /tmp
printf 'root:x:0:0::/:/bin/sh\nalice:x:1000:1000::/tmp:/bin/sh\n' >/etc/passwd

setsid cttyhack sh /script
poweroff -f
