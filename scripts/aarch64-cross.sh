#!/usr/bin/env bash
# Writes DIR/aarch64.cmake, a toolchain file that cross-compiles for Linux on Arm, from Debian on x86_64.
#
# Usage: aarch64-cross.sh DIR
# Needs root unless the compiler is installed.
# shellcheck source=scripts/rig-steps.sh
. "$(dirname "$0")/rig-steps.sh"

need_debian g++-aarch64-linux-gnu
cat >"$dir/aarch64.cmake" <<'CMAKE'
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
CMAKE
echo "ready: $dir/aarch64.cmake"
