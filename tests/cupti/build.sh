#!/bin/bash
# Builds the programs `load` and `start` in FOLDER, against the real CUPTI in the folder CUPTI. They
# find the stand-in for libcuda.so.1 there, unless LD_LIBRARY_PATH leads to a real one.
#
# usage: build.sh CUPTI FOLDER
set -euo pipefail
cupti=$1 folder=$2
cd "$(dirname "$0")"

real=("$cupti"/libcupti.so.*)
mkdir -p "$folder"
compile() { cc -O2 -Wall -Werror -isystem "$cupti/include" "$@"; }
link=(-L"$folder" "-Wl,--enable-new-dtags,-rpath,$folder" -l:libcuda.so.1)

compile -shared -fPIC driver.c -Wl,-soname,libcuda.so.1 -o "$folder/libcuda.so.1"
compile -shared -fPIC cupti.c -DREAL_CUPTI="\"${real[0]}\"" -o "$folder/libcupti-stand-in.so"
compile load.c "${link[@]}" -lcupti-stand-in -pthread -o "$folder/load"
compile start.c "${link[@]}" -o "$folder/start"
