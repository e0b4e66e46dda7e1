"""What PyPI refuses. It never takes a name twice, so this must be known before anything is public."""

import io
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pypi_simple
from packaging.metadata import Metadata
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version
from readme_renderer import rst
from trove_classifiers import classifiers, deprecated_classifiers

from opwheel.errors import CannotCheck, WheelFault
from opwheel.store import Store
from opwheel.store.project_page import files_on_index

OPEN_FOR = timedelta(days=14)
_LONGEST_SUMMARY = 512


@dataclass(frozen=True)
class Sdist:
    path: Path
    metadata: bytes
    name: str  # normalized
    version: Version


def read_sdist(path: Path) -> Sdist:
    try:
        with tarfile.open(path, "r:gz") as archive:
            names = [name for name in archive.getnames() if name.split("/")[1:] == ["PKG-INFO"]]
            file = archive.extractfile(names[0]) if names else None
            content = file.read() if file else b""
        metadata = Metadata.from_email(content, validate=False)
        return Sdist(path, content, canonicalize_name(metadata.name), metadata.version)
    except (tarfile.TarError, ValueError) as error:
        raise WheelFault(f"PyPI refuses {path.name}: it is no .tar.gz with a valid PKG-INFO ({error})") from error


def sdist_problems(sdist: Sdist) -> Iterator[str]:
    demanded = f"{sdist.name.replace('-', '_')}-{sdist.version}.tar.gz"
    if sdist.path.name != demanded:
        yield f"must be named {demanded} for PyPI; require a newer build backend, such as setuptools>=69.3"
    yield from metadata_problems(sdist.metadata)


def metadata_problems(content: bytes) -> Iterator[str]:
    try:
        metadata = Metadata.from_email(content)
    except ExceptionGroup as group:
        yield from (f"has metadata that PyPI refuses: {error}" for error in group.exceptions)
        return
    for requirement in metadata.requires_dist or ():
        if requirement.url:
            yield f"requires {requirement.name} by address, which PyPI refuses"
    for classifier in metadata.classifiers or ():
        if classifier not in classifiers:
            why = "has withdrawn" if classifier in deprecated_classifiers else "does not know"
            yield f"has the classifier {classifier!r}, which PyPI {why}"
    if len(metadata.summary or "") > _LONGEST_SUMMARY:
        yield f"has a summary past PyPI's limit of {_LONGEST_SUMMARY} characters"
    if problem := _rendering_problem(metadata):
        yield f"has a description that PyPI cannot render: {problem}"


def _rendering_problem(metadata: Metadata) -> str | None:
    kind, complaints = (metadata.description_content_type or "text/x-rst").lower(), io.StringIO()
    if not metadata.description or not kind.startswith("text/x-rst"):  # any text is valid Markdown
        return None
    if rst.render(metadata.description, stream=complaints) is not None:
        return None
    advice = "" if metadata.description_content_type else "; if it is Markdown, give its content type as text/markdown"
    return complaints.getvalue().strip().partition("\n")[0].replace("<string>:", "line ") + advice


@dataclass(frozen=True)
class OnPypi:
    """One release there, as the default index shows it."""

    filenames: frozenset[str]
    began: datetime | None

    @property
    def is_closed(self) -> bool:
        return self.began is not None and datetime.now(UTC) - self.began > OPEN_FOR

    def refuses(self, filename: str) -> bool:
        return self.is_closed and filename not in self.filenames


CLOSED = f"would be new in a release that PyPI has had for over {OPEN_FOR.days} days, which it refuses"


def look_up_release(store: Store, package: str, version: Version) -> OnPypi:
    listed = files_on_index(store.network, store.indexes.addresses[0], package)
    files = [file for file in listed if _version_of(file.filename) == version]
    times = [file.uploaded for file in files if file.uploaded]
    if files and not times:
        raise CannotCheck(f"the index does not tell when {package} {version} was uploaded")
    return OnPypi(frozenset(file.filename for file in files), min(times, default=None))


def rehearsal_address() -> str:
    """TestPyPI is `test.` before PyPI's own host."""
    return f"https://test.{urlsplit(pypi_simple.PYPI_SIMPLE_ENDPOINT).netloc}/legacy/"


def _version_of(filename: str) -> Version | None:
    try:
        return (parse_wheel_filename(filename) if filename.endswith(".whl") else parse_sdist_filename(filename))[1]
    except ValueError:
        return None
