"""Wheels as projects published them before opwheel: unrepaired, with no build record and no pin on the framework."""

from kit.compilers import elf
from kit.wheels import make_wheel
from opwheel.model.platform import Python

TAG = f"{Python.running().tag}-{Python.running().abi}-linux_x86_64"


def earlier_wheel(folder, local, *, version="0.9", renamed=False, calls="torch_scale", files=None, requires=("torch",)):
    """It links to the stand-in torch. With `renamed`, the local version is only in its file name."""
    source = f"int {calls}(int); int triple(int x) {{ return {calls}(x) + x; }}"
    library = elf("libop.so", source=source, needs=[elf("libtorch_cpu.so", [calls])])
    members = {"tinyop/__init__.py": "import torch\n", "tinyop/libop.so": library, **(files or {})}
    whole = f"{version}+{local}" if local else version
    wheel = make_wheel(folder, "tinyop", version if renamed else whole, members, tag=TAG, requires=requires)
    return wheel.rename(wheel.with_name(f"tinyop-{whole}-{TAG}.whl"))
