#!/bin/sh
# In the guest: otop on two busy test GPUs, and then a shell.
modprobe testgpu
chmod 666 /dev/dri/*

gpu-load --name compositor --job 500us --pause 16ms --memory 180 &
gpu-load --name game --job 9ms --pause 8ms --memory 3100 &
su alice -c 'gpu-load --name trainer --card 1 --ring 1 --job 40ms --depth 2 --memory 14000' &
gpu-load --name player --card 1 --ring 2 --job 2ms --pause 31ms --memory 90 &
while sleep 3; do gpu-load --name blender --job 38ms --count 30 --memory 900; done &
while sleep 1; do gpu-load --name thumbnailer --ring 1 --job 20ms --count 3; done &

otop
echo "Try otop, gpu-load --help or cat /proc/testgpu_ledger. Leave with exit."
sh
