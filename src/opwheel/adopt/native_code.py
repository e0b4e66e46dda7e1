"""Reads a package's C++ and CUDA sources for what its build scripts do not say."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

_HOST_SOURCES = (".c", ".cc", ".cpp")
_DIRECTIVE = re.compile(r"(?m)^[ \t]*#[ \t]*(if|endif|include)(.*)")
_INCLUDE_GUARD = re.compile(r"#\s*ifndef\s+(\w+)\s*#\s*define\s+\1\b")
_CUDA_HEADER = re.compile(r"cuda(_runtime|_runtime_api|_fp16|_bf16)?\.h|(ATen|c10)/cuda/.*")
_REFUSAL = re.compile(r"(?m)^\s*#\s*if\b.*__CUDA_ARCH__\s*<\s*(\d+)0\b[ )]*\s*#\s*error\b")
# What nvcc cannot compile for GPUs before each of these.
_FEATURES = {60: r"\batomicAdd\b|\b__half2?\b|\bcuda_fp16\.h", 70: r"\bnvcuda\b|<cuda/(std/)?barrier>|\bcutlass/"}


def oldest_gpu(sources: Mapping[PurePosixPath, str]) -> int:
    """Return the oldest GPU that the kernels may compile for, like 60, or 0 if nothing tells."""
    code = "\n".join(sources.values())
    needed = [gpu for gpu, feature in _FEATURES.items() if re.search(feature, code)]
    return max([0, *needed, *map(int, _REFUSAL.findall(code))])


def host_code_needs_cuda(sources: Mapping[PurePosixPath, str]) -> bool:
    """Tell whether every C++ file includes a header of CUDA's, so that a build for the CPU has nothing to compile."""
    host_files = [file for file in sources if file.suffix in _HOST_SOURCES]
    by_name = {file.name: file for file in sources}

    def reaches_cuda(start: PurePosixPath) -> bool:
        reached = [start]
        for file in reached:  # which grows
            for header in _unconditional_includes(sources[file]):
                if _CUDA_HEADER.fullmatch(header):
                    return True
                own = by_name.get(PurePosixPath(header).name)
                if own and own not in reached and own.as_posix().endswith(header.lstrip("./")):
                    reached.append(own)
        return False

    return bool(host_files) and all(map(reaches_cuda, host_files))


def _unconditional_includes(source: str) -> Iterator[str]:
    depth = 0
    for directive, rest in _DIRECTIVE.findall(_INCLUDE_GUARD.sub("", source, count=1)):
        header = re.match(r"""\s*[<"]([^>"]+)""", rest)
        if directive != "include":
            depth += 1 if directive == "if" else -1
        elif header and depth == 0:
            yield header[1]
