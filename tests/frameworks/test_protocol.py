"""What each framework says of its pins and of its own files."""

import pytest
from packaging.version import Version

from kit.wheels import make_wheel
from opwheel import limits
from opwheel.cache import Cache, Store
from opwheel.cuda import GpuArch
from opwheel.frameworks import FRAMEWORKS, Listing, framework_of
from opwheel.model.platform import PLATFORMS, Python, Target
from opwheel.wheel import WheelRef


def test_names():
    names = ["PyTorch", "tensorflow_cpu", "TF", "jaxlib"]
    assert [framework_of(name).name for name in names] == ["torch", "tensorflow", "tensorflow", "jax"]
    assert framework_of("torchvision") is None


@pytest.mark.parametrize(
    ("name", "version", "stable", "requires"),
    [
        ("torch", "2.14.1", False, ("torch==2.14.*",)),
        ("torch", "2.11.1", True, ("torch>=2.11",)),
        ("torch", "2.17.0rc1", True, ("torch>=2.17.0rc1",)),
        ("jax", "0.8.3", True, ("jax>=0.8.3", "jaxlib>=0.8.3")),
        ("jax", "0.8.3", False, ("jax>=0.8.3,==0.8.*", "jaxlib>=0.8.3,==0.8.*")),
    ],
)
def test_pins(name, version, stable, requires):
    assert FRAMEWORKS[name].pins(Version(version), stable).requires == requires


def test_tensorflow_is_pinned_in_extras_alone():
    pins = FRAMEWORKS["tensorflow"].pins(Version("2.21.0"), False)
    assert pins.requires == () and {"tensorflow", "tensorflow-cpu"} <= set(pins.removes)
    assert pins.extras == {"tensorflow": "tensorflow==2.21.*", "tensorflow-cpu": "tensorflow-cpu==2.21.*"}


def test_torch_is_told_its_archs():
    variables = FRAMEWORKS["torch"].build_variables([GpuArch(80), GpuArch(90, ptx=True)])
    assert variables == {"TORCH_CUDA_ARCH_LIST": "8.0;9.0+PTX", "FORCE_CUDA": "1"}


def test_the_cxx_abi_and_standard_come_from_the_files(tmp_path):
    torch = FRAMEWORKS["torch"]
    assert (torch.cxx11_abi(tmp_path), torch.cxx_standard(tmp_path)) == (None, 17)
    for folder in ("lib", "utils"):
        (tmp_path / "torch" / folder).mkdir(parents=True)
    (tmp_path / "torch/utils/cpp_extension.py").write_text("'-std=c++23' # an example\n'/std:c++20', '-std=c++20'")
    (tmp_path / "torch/lib/libc10.so").write_bytes(b"\0_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx11\0")
    assert (torch.cxx11_abi(tmp_path), torch.cxx_standard(tmp_path)) == (True, 20)
    (tmp_path / "torch/lib/libc10.so").write_bytes(b"\0_ZN3c105ErrorC2ENS_14SourceLocationESs\0")
    assert torch.cxx11_abi(tmp_path) is False


@pytest.mark.parametrize(("ending", "is_cxx11"), [(b"Ss", False), (b"NSt7__cxx11", True)])
def test_the_cxx_abi_of_a_wheel_whose_library_is_too_large_to_read_whole(tmp_path, monkeypatch, ending, is_cxx11):
    monkeypatch.setattr(limits, "FRAMEWORK_MEMBER", limits.SizeLimit("a framework's library", 1000))
    library = bytes(2000) + b"_ZN10tensorflow12OpDefBuilder4AttrE" + ending + b"\0"
    wheel = make_wheel(tmp_path, "tensorflow", "2.22.0", {"tensorflow/libtensorflow_framework.so.2": library})
    store = Store(Cache(tmp_path / "cache"))
    assert FRAMEWORKS["tensorflow"].cxx11_abi_of_wheel(WheelRef.of_file(wheel), store) is is_cxx11


TAGS = [
    "cp312-cp312-manylinux_2_28_x86_64",
    "cp312-cp312-manylinux_2_17_x86_64.manylinux2014_x86_64",
    "cp312-cp312-linux_x86_64",
    "cp312-cp312-musllinux_1_2_x86_64",
    "cp313-cp313t-manylinux_2_28_x86_64",
    "cp310-abi3-manylinux_2_28_x86_64",
    "cp312-cp312-macosx_11_0_universal2",
    "cp312-none-macosx_11_0_arm64",
    "cp312-cp312-win_amd64",
    "py3-none-manylinux2014_aarch64",
    "py3-none-any",
]


@pytest.mark.parametrize("platform", PLATFORMS.values(), ids=PLATFORMS)
def test_a_listing_prefers_files_as_an_installer_does(platform):
    for python in (Python(9), Python(12), Python(13), Python(13, True)):
        target, wheels = Target(platform, python), [WheelRef(f"a-1.0-{tag}.whl", "") for tag in TAGS]
        expected = sorted((wheel for wheel in wheels if wheel.rank(target) is not None), key=lambda w: w.rank(target))
        taken = []
        while best := Listing([wheel for wheel in wheels if wheel not in taken]).wheel(Version("1.0"), target):
            taken.append(best)
        assert taken == expected


def test_a_listing_heeds_build_tags_and_requires_python():
    wheels = [WheelRef(f"a-1.0-{n}-py3-none-any.whl", "", requires_python=f">=3.{10 + n}") for n in (1, 2, 3)]
    assert Listing(wheels).wheel(Version("1.0"), Target(PLATFORMS["macos-arm64"], Python(12))) == wheels[1]
