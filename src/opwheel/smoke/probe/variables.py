"""The variables that a wheel's code and the smoke script get from the shell. None holds a secret unless it is named."""

from __future__ import annotations

import re
from collections.abc import Iterable

from opwheel.portable.environment import named_variables, network_variables, system_variables

# Which GPUs to use, how they are shared, and where their driver is.
GPU_VARIABLES = """
    CUDA_VISIBLE_DEVICES CUDA_DEVICE_* CUDA_MPS_* CUDA_CACHE_* NVIDIA_* LD_LIBRARY_PATH
    XLA_PYTHON_CLIENT_* TF_FORCE_GPU_ALLOW_GROWTH
"""
SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|JWT")  # such as NVIDIA_API_KEY
CERTIFICATE_NAME = re.compile(r"(CERT_FILE|CERT_DIR|CA_BUNDLE|CAINFO|CAPATH)$")


def smoke_variables(named: Iterable[str]) -> dict[str, str]:
    """Index settings are left out, since any part of an address can be a token. The installing is done by then."""
    gpu = named_variables(GPU_VARIABLES.split())
    variables = system_variables()
    variables.update((name, value) for name, value in gpu.items() if not SECRET_NAME.search(name))
    for name, value in network_variables().items():
        if name.upper().endswith("_PROXY"):
            variables[name] = without_login(value)
        elif CERTIFICATE_NAME.search(name):
            variables[name] = value
    return {**variables, **named_variables(named)}


def without_login(proxy: str) -> str:
    """Remove the login from a proxy's address. The scheme is optional, and the password may hold any character."""
    return re.sub(r"^(\w+://)?.*@", r"\1", proxy, flags=re.DOTALL)
