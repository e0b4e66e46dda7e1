"""What `import jax` loads. An FFI library links none of it: it is handed a table of functions at each call."""

from opwheel.frameworks.linkage import Linkage

LINKAGE = Linkage(
    loads=("jaxlib/_jax.*", "jaxlib/xla_extension.*"),
    own_libraries=("jax_common", "xla_extension", "xla_cuda_plugin"),
    symbol_prefixes=("xla::", "XLA_FFI_"),
    stable_prefixes=("XLA_FFI_",),
)
