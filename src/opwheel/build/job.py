"""A recipe laid out for a builder: folders, as the build will see them, and environment variables."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PurePosixPath

from opwheel.build.recipe import Recipe
from opwheel.build.supplies import NVCC_LAUNCHER, Supplies
from opwheel.cuda import GpuArch, archs
from opwheel.matrix import fill, name_values
from opwheel.store import Store, key_of
from opwheel.store.uv import index_variables, uv_program

CONTAINER_PROJECT = PurePosixPath("/project")  # cibuildwheel's choice
# Shorter than any real one, since gcc records a system header by the shorter of its paths.
_PYTHON_INCLUDE = "/tmp/pyinc"
JOB_MARK = "OPWHEEL_JOB"  # a variable that every process of a job inherits, with the job's folder


@dataclass
class Job:
    recipe: Recipe
    folder: Path
    mounts: dict[Path, tuple[PurePosixPath, bool]] = field(default_factory=dict)  # to: (where, writable)
    defaults: dict[str, str] = field(default_factory=dict)  # the user's own settings replace these
    variables: dict[str, str] = field(default_factory=dict)  # these replace the user's
    prefixes: dict[str, list[str]] = field(default_factory=dict)  # these go in front of a list of paths
    config_settings: dict[str, str] = field(default_factory=dict)
    library_paths: list[str] = field(default_factory=list)
    prepare_script: str = ""
    before_build: list[str] = field(default_factory=list)  # shell commands, for a container
    after_build: list[str] = field(default_factory=list)

    @property
    def staged(self) -> Path:
        return self.folder / "project"

    def share(self, path: Path, name: str, writable: bool = False) -> PurePath:
        """Where the build sees this path. In a container that never varies, which is what lets ccache hit."""
        if writable:
            path.mkdir(parents=True, exist_ok=True)
        if not self.recipe.container:
            return path
        self.mounts[path] = (PurePosixPath("/opwheel", name), writable)
        return self.mounts[path][0]

    def prepend(self, name: str, path: PurePath) -> None:
        self.prefixes.setdefault(name, []).append(str(path))


def lay_out(recipe: Recipe, supplies: Supplies, store: Store, folder: Path, jobs: int) -> Job:
    job = Job(recipe, folder)
    recipe.sources.stage(job.staged)
    job.defaults |= {"MAX_JOBS": str(jobs), "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs)}
    job.variables |= index_variables(store)
    site = _add_framework(job, supplies)
    _add_toolkit(job, supplies, _add_ccache(job, supplies, store))
    _add_compiler(job)
    _add_preparation(job, store, site)
    if recipe.uses_setuptools:
        # A package that ships its library as data gets an `any` wheel, which cibuildwheel refuses before repair.
        job.config_settings["--build-option"] = f"--plat-name={recipe.system.platform_tag(recipe.build.platform)}"
    package = (CONTAINER_PROJECT if recipe.container else job.staged) / recipe.sources.package
    job.library_paths += [str(package / path) for path in recipe.project.matrix.build.library_paths]
    values = _placeholders(recipe, supplies, jobs)
    job.variables |= {name: fill(text, values) for name, text in recipe.build.environment.items()}
    return job


def _add_framework(job: Job, supplies: Supplies) -> PurePath:
    build, framework = job.recipe.build, job.recipe.framework
    site = job.share(supplies.framework_site, "framework")
    job.variables |= {
        "OPWHEEL_FRAMEWORK": framework.name,
        "OPWHEEL_FRAMEWORK_VERSION": build.framework_version,
        "OPWHEEL_FRAMEWORK_DIR": str(site / framework.folder),
        "OPWHEEL_CUDA": build.cuda,
        "OPWHEEL_CXX_STANDARD": str(supplies.cxx_standard),
        **framework.build_variables([GpuArch.parse(arch) for arch in build.gpu_archs]),
    }
    if supplies.cxx11_abi is not None:
        job.variables["OPWHEEL_CXX11_ABI"] = str(int(supplies.cxx11_abi))
    if prefix := framework.cmake_prefix():
        job.prepend("CMAKE_PREFIX_PATH", site / prefix)
    return site


def _add_ccache(job: Job, supplies: Supplies, store: Store) -> PurePath | None:
    """Returns the launcher for nvcc."""
    if supplies.ccache is None:
        return None
    prefix = job.share(supplies.ccache, "ccache")
    if job.recipe.build.platform.system == "windows":
        program = nvcc_launcher = prefix / "Library/bin/ccache.exe"
        job.defaults["CCACHE_DEPEND"] = "1"  # nvcc_launcher.sh says why
    else:
        program, nvcc_launcher = prefix / "bin/ccache", prefix / "bin" / NVCC_LAUNCHER.name
    if job.recipe.container:
        job.defaults["OPWHEEL_PYTHON_INCLUDE"] = _PYTHON_INCLUDE
    job.defaults |= {
        "CMAKE_C_COMPILER_LAUNCHER": str(program),
        "CMAKE_CXX_COMPILER_LAUNCHER": str(program),
        "CMAKE_CUDA_COMPILER_LAUNCHER": str(nvcc_launcher),
        "CCACHE_DIR": str(job.share(store.cache.root / "ccache", "ccache-data", writable=True)),
        # Staging gives every file a new time, and build tools compile in folders with random names.
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
        "CCACHE_NOHASHDIR": "1",
        # nvcc is a small driver, which need not change when the compilers behind it do.
        "CCACHE_COMPILERCHECK": "content",
        "CCACHE_NAMESPACE": key_of(job.recipe.build.toolkit, job.recipe.container and job.recipe.container.image_id),
        # Docker writes as root, and the user must still be able to prune.
        **({"CCACHE_UMASK": "000"} if job.recipe.container else {}),
    }
    if job.recipe.uses_setuptools and (supplies.ccache / "masquerade").exists():
        job.prepend("PATH", prefix / "masquerade")
    return nvcc_launcher


def _add_toolkit(job: Job, supplies: Supplies, launcher: PurePath | None) -> None:
    if supplies.toolkit is None:
        return
    home = job.share(supplies.toolkit.home, "cuda")
    nvcc = home / supplies.toolkit.nvcc.relative_to(supplies.toolkit.home)
    gpu_archs = [GpuArch.parse(arch) for arch in job.recipe.build.gpu_archs]
    job.variables |= {name: str(home) for name in ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT")}
    job.variables |= {"CUDACXX": str(nvcc), "CUDAARCHS": archs.for_cmake(gpu_archs)}
    job.prepend("PATH", nvcc.parent)
    if job.recipe.build.platform.system == "windows":
        job.library_paths.append(str(home / "bin"))
    else:
        job.library_paths.append(str(home / "lib64"))
        job.prepend("LIBRARY_PATH", home / "lib64" / "stubs")  # for -lcuda, as in NVIDIA's images
    # torch's helper pastes this into a command line unquoted.
    if launcher and job.recipe.uses_setuptools and " " not in f"{launcher}{nvcc}":
        job.defaults["PYTORCH_NVCC"] = f"{launcher} {nvcc}"


def _add_compiler(job: Job) -> None:
    variables = dict(job.recipe.compiler_variables)
    if path := variables.pop("PATH", None):
        job.prefixes.setdefault("PATH", []).append(path)
    job.defaults |= variables
    if job.recipe.container and (facts := job.recipe.toolkit_facts):
        # Where prepare.py installs an older gcc, if the image's is too new for nvcc.
        job.prepend("PATH", PurePosixPath(f"/opt/rh/gcc-toolset-{facts.gcc_max}/root/usr/bin"))


def _add_preparation(job: Job, store: Store, site: PurePath) -> None:
    recipe, folder = job.recipe, job.folder / "prepare"
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("prepare.py"), folder)
    (folder / "supplied.txt").write_text("\n".join(recipe.supplied), encoding="utf-8")
    # A container's uv cache is its own, because Docker writes it as root.
    uv_cache = job.share(store.cache.root / ("uv-container" if recipe.container else "uv"), "uv-cache", writable=True)
    asked = job.share(store.cache.root / "backends", "backends", writable=True)
    facts = recipe.toolkit_facts
    instructions = {
        "uv": str(job.share(uv_program(), "bin/uv")),
        "uv_cache": str(uv_cache),
        "package": recipe.sources.package.as_posix(),
        "framework_site": str(site),
        "requires": recipe.requires,
        "backend_memo": str(asked / key_of(recipe.sources.scripts, recipe.build.model_dump(), recipe.settings.inputs)),
        "gcc_max": facts.gcc_max if facts and recipe.container else None,
        "shared_with_root": bool(recipe.container),
    }
    (folder / "instructions.json").write_text(json.dumps(instructions), encoding="utf-8")
    job.prepare_script = str(job.share(folder, "prepare") / "prepare.py")


def _placeholders(recipe: Recipe, supplies: Supplies, jobs: int) -> dict[str, str]:
    build = recipe.build
    gpu_archs = [GpuArch.parse(arch) for arch in build.gpu_archs]
    return name_values(build.framework, build.framework_version, build.cuda) | {
        "python": build.python,
        "os": build.os,
        "toolkit": build.toolkit or "",
        "cuda_on": "1" if build.toolkit else "0",
        "cuda_off": "0" if build.toolkit else "1",
        "cuda_true": "TRUE" if build.toolkit else "FALSE",
        "archs": ";".join(build.gpu_archs),
        "archs_plain": ";".join(arch.target for arch in gpu_archs),
        "archs_cmake": archs.for_cmake(gpu_archs),
        "archs_nvcc": archs.for_nvcc(gpu_archs),
        "cxx11_abi": "0" if supplies.cxx11_abi is False else "1",
        "cxx_standard": str(supplies.cxx_standard),
        "jobs": str(jobs),
    }
