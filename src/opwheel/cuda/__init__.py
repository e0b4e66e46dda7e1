"""Facts about CUDA, and toolkit provisioning."""

from opwheel.cuda.archs import GpuArch
from opwheel.cuda.components import LIBRARIES, library_with
from opwheel.cuda.facts import ToolkitFacts, known_toolkits, toolkit_facts
from opwheel.cuda.toolkit import OLDEST_PROVISIONED, Toolkit, can_provision, provision_toolkit
from opwheel.model.accelerator import CPU, cuda_major, cuda_order, cuda_tag, parse_cuda
