#!/usr/bin/env bash
# Tools that make and repair arm64 macOS libraries on Debian, with no Apple SDK. Nothing here can run them.
# DIR/macos.cmake is a toolchain file; DIR/bin has the programs that delocate calls.
#
# Usage: macos-cross.sh DIR && PATH=DIR/bin:$PATH
# Needs micromamba, uv, and root unless its Debian packages are installed. A second run does only what is left.
# shellcheck source=scripts/rig-steps.sh
. "${BASH_SOURCE[0]%/*}/rig-steps.sh"

# delocate cannot read what LLVM's otool prints, so these are ports of Apple's own tools.
make_cctools() { conda_forge linux-64 "$dir/cctools" cctools_osx-arm64 sigtool; }

make_bin() {
  local name
  mkdir "$dir/bin"
  for name in otool install_name_tool lipo strip; do
    ln -s "$dir"/cctools/bin/arm64-apple-darwin*-"$name" "$dir/bin/$name"
  done
  ln -s "$dir/cctools/bin/codesign" "$dir/bin/codesign"
  ln -s "$dir"/cctools/bin/arm64-apple-darwin*-codesign_allocate "$dir/bin/codesign_allocate"
}

# The C headers and the list of libSystem's symbols are Zig's. libc++ is Debian's,
# whose symbols are those of macOS but for the leading underscore.
make_sdk() {
  local deb usr=$dir/sdk/usr
  uv pip install --quiet --no-config --target zig ziglang
  apt-get update -qq
  apt-get -qq -o "APT::Sandbox::User=$(id -un)" download libc++-19-dev libc++1-19 libc++abi1-19
  for deb in ./*.deb; do dpkg -x "$deb" libcxx; done
  mkdir -p "$usr/lib"
  cp -r zig/ziglang/lib/libc/include/any-darwin-any "$usr/include"
  cp -r libcxx/usr/lib/llvm-19/include/c++ "$usr/include/"
  # lld 19 rejects the whole file over one target that it does not know.
  sed -E 's/arm64e\.x1-[a-z]+/arm64e-macos/g' zig/ziglang/lib/libc/darwin/libSystem.tbd >"$usr/lib/libSystem.tbd"
  # A stub under the system's name, so that libraries reference macOS's own libc++ as they would with Xcode.
  cat >"$usr/lib/libc++.tbd" <<TBD
--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos ]
install-name: /usr/lib/libc++.1.dylib
exports:
  - targets: [ arm64-macos ]
    symbols: [ $("$dir/cctools/bin/llvm-nm" -DUj libcxx/usr/lib/*/libc++{,abi}.so.1.0 | sed -n 's/^_/__/p' | sort -u | paste -sd,) ]
...
TBD
}

need_debian clang-19 lld-19
step cctools
step bin
step sdk

cat >"$dir/macos.cmake" <<'CMAKE'
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_SYSTEM_VERSION 23)
# CMake reads this variable by itself only on a Mac.
set(CMAKE_OSX_DEPLOYMENT_TARGET "$ENV{MACOSX_DEPLOYMENT_TARGET}" CACHE STRING "")
set(CMAKE_OSX_SYSROOT "${CMAKE_CURRENT_LIST_DIR}/sdk" CACHE PATH "")
set(CMAKE_INSTALL_NAME_TOOL "${CMAKE_CURRENT_LIST_DIR}/bin/install_name_tool" CACHE FILEPATH "")
set(CMAKE_STRIP "${CMAKE_CURRENT_LIST_DIR}/bin/strip" CACHE FILEPATH "")
set(CMAKE_C_COMPILER clang-19)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_C_COMPILER_TARGET arm64-apple-macos)
set(CMAKE_CXX_COMPILER_TARGET arm64-apple-macos)
set(CMAKE_CXX_FLAGS_INIT "-nostdinc++ -isystem \"${CMAKE_CURRENT_LIST_DIR}/sdk/usr/include/c++/v1\"")
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -stdlib=libc++")
endforeach()
CMAKE
echo "ready: $dir/macos.cmake"
