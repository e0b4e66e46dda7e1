#!/usr/bin/env bash
# A Windows to test on, for Debian on x86_64: Wine 10, Windows CPython 3.12, a C compiler that runs inside Wine,
# and DIR/windows.cmake, a toolchain file that cross-compiles C++17 with MinGW.
#
# Usage: wine.sh DIR && . DIR/env.sh && wine "$WINE_PYTHON" -V
# Needs micromamba, and root unless its Debian packages are installed. A second run does only what is left.
# shellcheck source=scripts/rig-steps.sh
. "${BASH_SOURCE[0]%/*}/rig-steps.sh"

programs=$dir/wine/usr/lib/wine
libraries=$dir/wine/usr/lib/x86_64-linux-gnu

debian_mirror() {
  # shellcheck disable=SC2016  # apt expands this one
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

# Debian 12's Wine 8 runs neither uv nor delvewheel. Debian 13's is unpacked here, with apt state of its own.
unpack_from_trixie() {
  [[ -n $(debian_mirror) ]] || apt-get update -qq
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) trixie main" >sources.list
  mkdir -p lists/partial apt-cache
  touch status
  local deb apt=(apt-get -qq -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none
    -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=/dev/null
    -o "Dir::State::lists=$PWD/lists" -o "Dir::State::status=$PWD/status" -o "Dir::Cache=$PWD/apt-cache")
  "${apt[@]}" update
  "${apt[@]}" download "$@"
  for deb in ./*.deb; do dpkg -x "$deb" "$dir/wine"; done
}

make_wine() {
  local name zlib=$libraries/wine/x86_64-windows/zlib1.dll
  # Enough for console programs: no graphics, sound or devices.
  unpack_from_trixie wine wine64 libwine libc6 libunwind8 liblzma5 libz-mingw-w64
  for name in wine wineserver; do
    # Use the unpacked glibc. Libraries opened later inherit an RPATH, but would not inherit a RUNPATH.
    patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" --force-rpath --set-rpath "$libraries" \
      "$programs/${name}64"
    # Wine starts itself again by this name, under which Debian has a script for the system-wide install.
    ln -sf "${name}64" "$programs/$name"
  done
  ln -s . "$dir/wine/usr/share/wine/wine" # where the server expects its locale tables
  # In place of the package's install script: Wine takes zlib only if its header marks it as built in.
  cp --remove-destination "$dir/wine/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$zlib"
  { printf 'Wine builtin DLL'; head -c 16 /dev/zero; } | dd of="$zlib" bs=1 seek=64 conv=notrunc status=none
}

make_python() {
  conda_forge win-64 "$dir/python" python=3.12 pip
  # micromamba lays out pure-Python packages for the system that it runs on.
  mv "$dir"/python/lib/python3.12/site-packages/* "$dir/python/Lib/site-packages/"
  rm -r "${dir:?}/python/lib"
}

# Old, but it runs under Wine, and it is enough for C.
make_gcc() { conda_forge win-64 "$dir/gcc" m2w64-gcc; }

make_prefix() {
  # 9>&-: the server outlives this command, and must not keep the rig's lock.
  if ! timeout -k 2 200 wine wineboot --init </dev/null >wineboot.log 2>&1 9>&-; then
    wineserver -k || true
    fail "wineboot failed: $(<wineboot.log)"
  fi
  timeout 60 wineserver -w # it saves the registry as it exits
}

# Without FreeType, Wine warns at each start; with FreeType and no font, it starts explorer.exe for ever.
need_debian libfreetype6 libfontconfig1 fonts-dejavu-core patchelf debian-archive-keyring ca-certificates \
  g++-mingw-w64-x86-64-posix
step wine
step python
step gcc

cat >"$dir/windows.cmake" <<'CMAKE'
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
CMAKE

{
  # shellcheck disable=SC2016  # $PATH is that of whoever sources env.sh
  printf 'export PATH=%q:"$PATH"\n' "$programs"
  printf 'export %s=%q\n' WINEPREFIX "$dir/prefix" WINESERVER "$programs/wineserver64" \
    WINE_PYTHON "$dir/python/python.exe"
  cat <<'SH'
export WINEDEBUG=-all
# Off: the Mono and Gecko installers, menu entries, and the debugger that would wait after a crash.
# Python's own C runtime comes before Wine's, in which numpy and C++ exceptions crash.
export WINEDLLOVERRIDES='mscoree=;mshtml=;winemenubuilder.exe=d;winedbg.exe=d;ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b'
export LC_ALL=C.UTF-8 # file names are decoded by the locale
export KMP_AFFINITY=disabled # torch's OpenMP runtime aborts when it asks Wine for affinities
unset DISPLAY WAYLAND_DISPLAY PYTHONDONTWRITEBYTECODE PIP_FIND_LINKS
SH
} >"$dir/env.sh"
# shellcheck source=/dev/null
. "$dir/env.sh"
step prefix
echo "ready: . $dir/env.sh"
