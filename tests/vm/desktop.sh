#!/bin/sh
# In the guest: Debian's desktop software, on the test GPU posing as an RX 6900 XT.
#
# usage: desktop start weston|sway|kwin [SCREENS]   load the driver, and light the screens
#        desktop run MICROSECONDS COMMAND...        become a client whose jobs take that long
#        desktop paint NAME MICROSECONDS [OPTION...]  become weston-simple-egl under that name
#        desktop pace NAME PERIOD COMPUTE           set its pace: see tests/desktop/pace.c
#        desktop tell_sway COMMAND...               send sway a command
#        desktop show weston|sway|kwin              start it with some clients, and run otop
#        desktop unmount                            once all its programs have ended
#
# COMPOSITOR_JOB_US says how long the compositor's own jobs take.
set -eu

: "${COMPOSITOR_JOB_US:=500}"
export XDG_RUNTIME_DIR=/tmp/desktop HOME=/tmp/desktop WAYLAND_DISPLAY=wayland-1 DISPLAY=:0
export DBUS_SYSTEM_BUS_ADDRESS=unix:path=/tmp/desktop/bus DBUS_SESSION_BUS_ADDRESS=unix:path=/tmp/desktop/bus
export VK_DRIVER_FILES=/usr/share/vulkan/icd.d/radeon_icd.json MESA_SHADER_CACHE_DISABLE=true LANG=C.UTF-8

# The driver takes a job's length from the limit on file locks.
run() {
    # shellcheck disable=SC3045 # busybox's shell has this limit
    ulimit -x "$1"
    shift
    PATH=/usr/bin:/usr/sbin:/opt exec /bin/chroot /desktop "$@"
}

paint() {
    name=$1 job_us=$2
    shift 2
    ln -sf /usr/bin/weston-simple-egl "/opt/$name"
    [ -e "/tmp/desktop/$name.pace" ] || pace "$name" 0 0
    export LD_PRELOAD=/opt/pace.so
    run "$job_us" "$name" -o "$@"
}

# The program may read the file at any moment, so it is replaced in one step.
pace() {
    echo "$2 $3" >/tmp/desktop/new.pace
    mv /tmp/desktop/new.pace "/tmp/desktop/$1.pace"
}

tell_sway() {
    run 0 swaymsg --quiet --socket /tmp/desktop/sway-ipc.*.sock "$@"
}

launch() {
    run "$COMPOSITOR_JOB_US" "$@" >>/tmp/desktop/log 2>&1 &
}

await() {
    for _ in $(seq 600); do
        eval "$1" && return
        sleep 0.1
    done
    echo "in vain: $1"
    cat /tmp/desktop/log
    exit 1
}

mount_desktop() {
    modprobe -a nfit nd_pmem
    # Linux 6.1's erofs needs this and does not say so.
    modprobe -q crc32c_generic || true
    modprobe erofs
    await '[ -b /dev/pmem0 ]'
    mkdir -p /desktop /dev/shm
    mount -t erofs -o ro /dev/pmem0 /desktop
    for path in dev proc sys tmp opt etc/passwd; do
        mount --bind "/$path" "/desktop/$path"
    done
    mount -t tmpfs none /desktop/run
}

start_seatd() {
    SEATD_VTBOUND=0 launch seatd
    await '[ -S /desktop/run/seatd.sock ]'
}

start_weston() {
    start_seatd
    printf '[core]\nrequire-input=false\nidle-time=0\n[input-method]\npath=\n' >/tmp/desktop/weston.ini
    printf '[shell]\nstartup-animation=none\npanel-position=none\n' >>/tmp/desktop/weston.ini
    launch weston --backend=drm --config=/tmp/desktop/weston.ini --socket=wayland-1
}

start_sway() {
    start_seatd
    cat >/tmp/desktop/sway.conf <<'END'
xwayland force
output DP-2 adaptive_sync on
workspace first output DP-1
workspace second output DP-2
assign [title="glmark2"] second
assign [all] first
END
    WLR_BACKENDS=drm launch sway --config /tmp/desktop/sway.conf
}

start_kwin() {
    launch dbus-daemon --session --address="$DBUS_SYSTEM_BUS_ADDRESS"
    await '[ -S /tmp/desktop/bus ]'
    launch systemd-logind
    sleep 0.5
    KWIN_DRM_DEVICES=/dev/dri/card0 launch kwin_wayland --drm --socket wayland-1 \
        --no-lockscreen --no-global-shortcuts --no-kactivities
}

start() {
    rm -rf /tmp/desktop /tmp/.X*
    mkdir -m 700 /tmp/desktop
    mkdir -m 1777 /tmp/.X11-unix
    mount_desktop
    modprobe testgpu_mark
    modprobe testgpu amdgpu=1 cards=1 screens="${2:-1}" timeout_ms=2500 idle_watts=24 busy_watts=130
    chmod 666 /dev/dri/*
    unset WAYLAND_DISPLAY DISPLAY
    "start_$1"
    await '[ -S /tmp/desktop/wayland-1 ]'
    await 'grep -qx enabled /sys/class/drm/card0-DP-1/enabled'
}

show() {
    echo "Starting $1. The guest's clock counts instructions, so this takes a minute or two."
    "$0" start "$1" 2
    for client in "2000 es2gears_wayland.x86_64-linux-gnu" "3000 vkcube --wsi wayland" "300 semaphores"; do
        # shellcheck disable=SC2086 # each is a list of words
        run $client >>/tmp/desktop/log 2>&1 &
    done
    otop
}

unmount() {
    for path in run etc/passwd opt tmp sys proc dev ""; do
        umount "/desktop/$path"
    done
}

"$@"
