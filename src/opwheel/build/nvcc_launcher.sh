#!/bin/sh
# Runs nvcc through ccache, which by itself would give stale objects: it hashes what `nvcc -E` prints, and that leaves out
# host-only code, every arch but one, and the flags that nvcc takes from variables.

# Depend mode hashes the files that nvcc says it read. Without that list, there is no safe way to cache.
case " $* " in
  *" -MD "* | *" --generate-dependencies-with-compile "*) ;;
  *) exec "$@" ;;
esac

# That mode also hashes include paths. Python's goes by one name, so that kernels are shared between Pythons.
if [ -L "${OPWHEEL_PYTHON_INCLUDE:-}" ]; then
  real=$(readlink "$OPWHEEL_PYTHON_INCLUDE")
  for argument; do
    shift
    [ "$argument" != "-I$real" ] || argument=-I$OPWHEEL_PYTHON_INCLUDE
    set -- "$@" "$argument"
  done
fi

export CCACHE_NAMESPACE="${CCACHE_NAMESPACE:-} ${NVCC_PREPEND_FLAGS:-} | ${NVCC_APPEND_FLAGS:-} | ${NVCC_CCBIN:-}"
CCACHE_DEPEND=1 exec "${0%/*}/ccache" "$@"
