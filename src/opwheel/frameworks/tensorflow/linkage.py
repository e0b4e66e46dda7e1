"""What `import tensorflow` loads; see its `python/pywrap_tensorflow.py`. It opens CUDA's libraries only later."""

from opwheel.frameworks.linkage import Linkage

# 1.15 to 2.1 kept their code in tensorflow_core.
_CORE = ("tensorflow*/python/_pywrap_tensorflow_internal.*",)

LINKAGE = Linkage(
    loads=(*_CORE, "tensorflow/python/_pywrap_tensorflow_common.dll", "tensorflow/python/_pywrap_tfe.*"),
    own_libraries=(
        "tensorflow_framework",
        "tensorflow_cc",
        "_pywrap_tensorflow_internal",
        "_pywrap_tensorflow_common",
    ),
    symbol_prefixes=("tensorflow::", "tsl::", "stream_executor::", "xla::", "absl::", "TF_", "TFE_", "TSL_"),
    stable_prefixes=("TF_", "TFE_", "TSL_"),  # its C API
    global_scope=_CORE,
    global_scope_marker="tensorflow/python/pywrap_dlopen_global_flags.py",
)
