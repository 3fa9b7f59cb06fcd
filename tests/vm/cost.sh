#!/bin/sh
# In the exact guest, where a nanosecond is an instruction: what otop costs.
modprobe testgpu
cpu_time() { cat "/proc/$1"/task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }'; }

for card in 0 0 1 1; do gpu-load --card $card --job 5ms --pause 45ms & done
otop list --format json --count 0 >/dev/null &
otop=$!
sleep 0.9
echo "start: $(cpu_time $otop) instructions"
sleep 2
before=$(cpu_time $otop)
sleep 10
echo "tick, 4 clients: $((($(cpu_time $otop) - before) / 10)) instructions"
grep -E 'VmHWM|VmRSS' /proc/$otop/status
cat /proc/$otop/fdinfo/* | awk '/^map_type/ { map = 1 } /^pos/ { map = 0 }
    map && /^memlock/ { sum += $2 } END { printf "maps: %.0f kB\n", sum / 1024 }'

killall gpu-load
echo 1 >/proc/sys/kernel/bpf_stats_enabled
gpu-load --job 100us --count 10000
cat /proc/$otop/fdinfo/* | awk '/^run_time_ns/ { sum += $2 }
    END { printf "in the probes, per job and its two ioctls: %.0f instructions\n", sum / 10000 }'
