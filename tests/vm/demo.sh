#!/bin/sh
# In the guest, under sway: records the demo to /tmp/kept/demo.otop.
#
# A browser and a film share the first screen, and a game has the second. All is well, except
# that a thumbnailer and then blender get in the way, and the game meets a heavy scene.
set -eu

# Runs the load generator as alice, under the given name.
load() {
    ln -sf gpu-load "/bin/$1"
    su alice -c "exec $* --name $1"
}

set_game_job() {
    prlimit --pid "$game" --locks="$1"
}

desktop paint game 4500 -f >/dev/null &
game=$!
sleep 3
desktop tell_sway "output DP-2 adaptive_sync off; [pid=$game] move to workspace second"
desktop paint browser 1200 >/dev/null &
desktop pace player 41667 0
desktop paint player 800 >/dev/null &
load obs --ring 10 --job 4ms --pause 29ms --memory 240 &
sleep 5

otop record -o /tmp/kept/demo.otop --duration 24s &
recorder=$!
sleep 6
load thumbnailer --job 45ms --count 2 --depth 2 --memory 60
sleep 6
load blender --job 55ms --pause 70ms --count 3 --memory 900
sleep 6
set_game_job 12500
sleep 0.4
set_game_job 4500
wait "$recorder"
