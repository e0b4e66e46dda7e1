import torch  # noqa: F401

from ._C import scale

__all__ = ["scale"]
