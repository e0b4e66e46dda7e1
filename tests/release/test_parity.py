from kit.compilers import elf, pe
from kit.releases import github, planned, waits  # noqa: F401 (fixtures)


def test_an_entry_point_that_one_os_lacks_stops_the_release(planned):  # noqa: F811
    def libraries(on_windows):
        by_os = {
            "linux-x86_64": {"tinyop/op.so": elf("op.so", ["scan", "load_plugin"])},
            "windows-amd64": {"tinyop/op.dll": pe("op.dll", on_windows)},
        }
        return lambda build: by_os[build.os]

    planned.plan(os="[linux, windows]", cuda="cpu").build(files=libraries(["scan"]))
    assert "win_amd64.whl lacks entry points that the wheel for linux has: load_plugin" in planned.publish(expect=1)
    planned.build(files=libraries(["scan", "load_plugin"])).publish()
