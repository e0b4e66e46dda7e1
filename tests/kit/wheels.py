"""Makes small real wheels."""

import base64
import hashlib
import zipfile
from pathlib import Path


def make_wheel(folder, name, version, files=None, *, tag="py3-none-any", requires=(), metadata=()):
    """`files` maps member names to text, bytes or a Path to copy. `metadata` is further METADATA lines."""
    stem = f"{name.replace('-', '_')}-{version}"
    pythons, abi, platforms = tag.split("-")
    tags = [f"Tag: {python}-{abi}-{platform}" for python in pythons.split(".") for platform in platforms.split(".")]
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *metadata]
    headers += [f"Requires-Dist: {requirement}" for requirement in requires]
    wheel_headers = ["Wheel-Version: 1.0", "Generator: tests", f"Root-Is-Purelib: {str(platforms == 'any').lower()}"]
    members = {
        **(files or {}),
        f"{stem}.dist-info/METADATA": "\n".join(headers) + "\n",
        f"{stem}.dist-info/WHEEL": "\n".join(wheel_headers + tags) + "\n",
    }
    path = Path(folder) / f"{stem}-{tag}.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    record = []
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            data = content.read_bytes() if isinstance(content, Path) else content
            data = data.encode() if isinstance(data, str) else data
            _add(archive, member, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            record.append(f"{member},sha256={digest},{len(data)}")
        _add(archive, f"{stem}.dist-info/RECORD", "\n".join([*record, f"{stem}.dist-info/RECORD,,"]) + "\n")
    return path


def _add(archive, member, data):
    info = zipfile.ZipInfo(member, (2020, 1, 1, 0, 0, 0))
    info.external_attr = 0o100644 << 16
    archive.writestr(info, data, zipfile.ZIP_DEFLATED)


def read_member(wheel, suffix):
    """The text of the one member whose name ends like this."""
    with zipfile.ZipFile(wheel) as archive:
        (name,) = [name for name in archive.namelist() if name.endswith(suffix)]
        return archive.read(name).decode()
