#!/bin/sh
# Usage: run.sh FUZZER. Its corpus and findings stay in the current directory.
# To replay a finding with the engine's log: FERRY_LOG=debug FUZZER FINDING
set -eu
name=$(basename "$1")
mkdir -p "$name.corpus"
exec "$1" -max_total_time="${FUZZ_SECONDS:-5}" -max_len=32768 -len_control=20 -timeout=60 \
    -malloc_limit_mb=64 -artifact_prefix="$PWD/$name." -verbosity=0 -print_funcs=0 \
    -print_final_stats=1 "$name.corpus"
