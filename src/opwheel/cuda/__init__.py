"""Facts about CUDA, and toolkit provisioning."""

from opwheel.cuda.archs import GpuArch
from opwheel.cuda.facts import ToolkitFacts, known_toolkits, toolkit_facts
from opwheel.cuda.toolkit import LIBRARIES, Toolkit, provision_toolkit
from opwheel.cuda.versions import CPU, cuda_major, cuda_order, cuda_tag, parse_cuda

__all__ = [
    "CPU",
    "LIBRARIES",
    "GpuArch",
    "Toolkit",
    "ToolkitFacts",
    "cuda_major",
    "cuda_order",
    "cuda_tag",
    "known_toolkits",
    "parse_cuda",
    "provision_toolkit",
    "toolkit_facts",
]
