"""Shows a build script the cell's GPUs through `torch.cuda`, whatever the machine has."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any


def import_hooks(gpus: list[int], site: str) -> dict[str, Callable[[Any], None]]:
    """What to do to a module once it is imported. `gpus` are compute capabilities like 90; a cpu build has none."""
    if gpus:
        return {"torch": lambda torch: _show_gpus(torch, gpus, site)}
    return {"torch.utils.cpp_extension": lambda helper: setattr(helper, "CUDA_HOME", None)}


def _show_gpus(torch: Any, gpus: list[int], site: str) -> None:
    def capability(device: Any = None) -> tuple[int, int]:
        index = device if isinstance(device, int) else 0
        return divmod(gpus[index], 10)

    def name(device: Any = None) -> str:
        return "a GPU of compute capability {}.{}".format(*capability(device))

    def properties(device: Any = None) -> SimpleNamespace:
        major, minor = capability(device)
        return SimpleNamespace(major=major, minor=minor, name=name(device))

    answers: dict[str, Callable[..., Any]] = {
        "is_available": lambda: True,
        "device_count": lambda: len(gpus),
        "current_device": lambda: 0,
        "get_device_capability": capability,
        "get_device_name": name,
        "get_device_properties": properties,
    }
    for function, answer in answers.items():
        setattr(torch.cuda, function, _for_scripts_alone(answer, getattr(torch.cuda, function, None), site))


def _for_scripts_alone(answer: Callable[..., Any], real: Any, site: str) -> Callable[..., Any]:
    """torch itself must be told the truth, or it would go on to use the GPU."""

    def function(*arguments: Any, **options: Any) -> Any:
        is_torchs = sys._getframe(1).f_code.co_filename.startswith(site)
        return (real if is_torchs else answer)(*arguments, **options)

    return function
