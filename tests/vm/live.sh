#!/bin/sh
# In the guest: otop, with these arguments, on two busy test GPUs.
modprobe testgpu idle_watts=24 busy_watts=130
chmod 666 /dev/dri/*

gpu-load --name compositor --job 500us --pause 16ms --memory 180 &
gpu-load --name game --job 9ms --pause 14ms --memory 3100 &
gpu-load --name player --card 1 --ring 2 --job 2ms --pause 31ms --memory 90 &
su alice -c 'while sleep 2; do gpu-load --name trainer --card 1 --ring 1 --job 40ms --pause 9ms --count 190 --memory 14000; done' &
while sleep 7; do gpu-load --name blender --job 38ms --pause 20ms --count 90 --memory 900; done &
while sleep 3; do gpu-load --name thumbnailer --card 1 --ring 1 --job 20ms --count 9; done &

otop "$@"
