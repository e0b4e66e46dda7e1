#!/usr/bin/env bash
# Makes a manylinux_2_28 x86_64 image out of conda-forge packages, for running cibuildwheel under Podman
# on a machine that reaches no container registry. It is for tests: release from the stock image.
#
# Usage: manylinux-image.sh DIR && . DIR/env.sh && opwheel build --builder cibuildwheel
# Needs Debian, root and micromamba. Podman's images and settings stay inside DIR, and its state in /run.
recipe=$(sha256sum <"$0" | cut -c1-12)
# shellcheck source=scripts/rig-steps.sh
. "$(dirname "$0")/rig-steps.sh"

[[ $EUID -eq 0 ]] || fail "run this as root"
[[ $dir != *[,\"\\]* ]] || fail "DIR goes into mount options and TOML, so it cannot contain , \" or \\"
image=localhost/opwheel-manylinux_2_28:$recipe
root=$scratch/root

configure_podman() {
  # With a runroot of over 50 characters, Podman's clean-up fails, and each container takes 20 s to end.
  cat >"$dir/storage.conf" <<TOML
[storage]
driver = "overlay"
graphroot = "$dir/podman/images"
runroot = "/run/opwheel-$(sha256sum <<<"$dir" | cut -c1-12)"
TOML
  cat >"$dir/containers.conf" <<TOML
[containers]
netns = "host"  # containers reach the same indexes as this machine, loopback included
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=4096:4096"]  # the defaults may be above our own

[network]
network_config_dir = "$dir/podman/networks"

[engine]
runtime = "runc"  # Debian 12's crun does not start under hybrid cgroups
tmp_dir = "$dir/podman/tmp"
lock_type = "file"
events_logger = "none"
TOML
  printf 'export %s=%q\n' \
    CONTAINERS_CONF "$dir/containers.conf" \
    CONTAINERS_STORAGE_CONF "$dir/storage.conf" \
    CIBW_MANYLINUX_X86_64_IMAGE "$image" \
    CIBW_CONTAINER_ENGINE 'podman; disable_host_mount: true' >"$dir/env.sh"
}

# into_image PREFIX SPEC...
into_image() {
  echo "adding $1"
  conda_forge linux-64 "$root$1" --relocate-prefix "$1" "${@:2}"
}

add_compilers() {
  # gcc 14, as in the stock image, which some toolkits and some releases of torch refuse.
  into_image /opt/tools gxx=14 sysroot_linux-64=2.28 binutils cmake make ninja patchelf git uv \
    bash coreutils findutils grep gzip sed tar which
  # Or every library that is linked here would carry the compiler's folder as an RPATH.
  sed -i 's|-rpath /opt/tools/lib||' "$root"/opt/tools/lib/gcc/*/*/*specs
  # As the stock image does: link an old libstdc++, and take what is newer than it statically.
  into_image /opt/old-libstdcxx --no-deps libstdcxx-ng=7.5.0
  mkdir "$root/opt/old-libstdcxx/link"
  echo 'INPUT(/opt/old-libstdcxx/lib/libstdc++.so.6 libstdc++.a)' >"$root/opt/old-libstdcxx/link/libstdc++.so"
}

add_system() {
  mkdir -p "$root"/{etc/ssl,root,usr/bin,usr/include,usr/lib64}
  install -d -m 1777 "$root/tmp"
  ln -s usr/bin "$root/bin"
  ln -s usr/lib64 "$root/lib64"
  # glibc 2.28 from the compiler's sysroot, and the other libraries that manylinux takes for granted.
  cp -a "$root"/opt/tools/*-conda-linux-gnu/sysroot/lib64/*.so* "$root"/opt/tools/lib/lib{gcc_s,stdc++,z}.so* \
    "$root/usr/lib64/"
  ln -s /opt/tools/bin/{bash,env,true} "$root/usr/bin/"
  ln -s bash "$root/usr/bin/sh"
  echo 'root:x:0:0::/root:/bin/bash' >"$root/etc/passwd"
  echo 'root:x:0:' >"$root/etc/group"
  echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
}

# AlmaLinux's repositories are out of reach too. This dnf knows a few of their packages, and gets them from conda-forge.
add_package_manager() {
  cp "$(command -v micromamba)" "$root/opt/tools/bin/"
  cat >"$root/usr/bin/dnf" <<'SCRIPT'
#!/bin/sh
set -e
get() { micromamba create --yes --quiet --root-prefix /tmp/mamba --ssl-verify "$SSL_CERT_FILE" --channel conda-forge --prefix "$@"; }
[ "$1" = install ] || { echo "No such command: $1" >&2; exit 1; }
case " $* " in *" -y "* | *" --assumeyes "*) ;; *) echo "Operation aborted." >&2; exit 1 ;; esac
shift
for name; do
  case $name in
    -*) ;;
    gcc-toolset-1[23]-gcc-c++)
      toolset=/opt/rh/${name%-gcc-c++}/root/usr
      get "$toolset" "gxx=$(echo "$name" | cut -d- -f3)" sysroot_linux-64=2.28
      sed -i "s|-rpath $toolset/lib||" "$toolset"/lib/gcc/*/*/*specs ;;
    fftw-devel)
      get /opt/fftw --no-deps 'fftw=*=nompi*'
      cp /opt/fftw/include/fftw3.h /usr/include/
      cp -a /opt/fftw/lib/libfftw3*.so* /usr/lib64/
      ln -s /usr/lib64/libfftw3*.so /opt/old-libstdcxx/link/ ;;
    *) echo "Error: Unable to find a match: $name" >&2; exit 1 ;;
  esac
done
SCRIPT
  chmod +x "$root/usr/bin/dnf"
  ln -s dnf "$root/usr/bin/yum"
}

add_pythons() {
  local minor
  for minor in 9 10 11 12 13; do  # 3.9 is what cibuildwheel runs its own helpers with
    into_image "/opt/python/cp3$minor-cp3$minor" "python=3.$minor" pip python-build
  done
  "$root/opt/python/cp312-cp312/bin/python" -m pip install --quiet --no-cache-dir --root-user-action=ignore \
    --target "$root/opt/auditwheel" auditwheel
  printf '#!/bin/sh\nPYTHONPATH=/opt/auditwheel exec /opt/python/cp312-cp312/bin/python -m auditwheel "$@"\n' \
    >"$root/usr/bin/auditwheel"
  chmod +x "$root/usr/bin/auditwheel"
}

need_debian podman runc ca-certificates
configure_podman
# shellcheck source=/dev/null
. "$dir/env.sh"

if ! podman image exists "$image"; then
  podman image prune --all --force >/dev/null
  add_compilers
  add_system
  add_package_manager
  add_pythons
  # --exclude-libs hides the static part of libstdc++ from a wheel's exports.
  tar -C "$root" -c . | TMPDIR=$scratch podman import --quiet \
    --change 'ENV PATH=/usr/bin:/opt/tools/bin' \
    --change 'ENV LANG=C.UTF-8' \
    --change 'ENV CPATH=/usr/include' \
    --change 'ENV AUDITWHEEL_PLAT=manylinux_2_28_x86_64' \
    --change 'ENV LDFLAGS="-L/opt/old-libstdcxx/link -Wl,--exclude-libs,ALL"' \
    - "$image" >/dev/null
  podman run --rm --pull=never "$image" auditwheel --version
fi
