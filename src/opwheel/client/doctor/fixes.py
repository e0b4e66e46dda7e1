"""The commands that put an environment right."""

from collections.abc import Iterator
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from opwheel.client.environment import Environment
from opwheel.cuda import cuda_major
from opwheel.cuda.libraries import is_driver
from opwheel.frameworks import Installed
from opwheel.frameworks.catalog import known_cuda, shipped_facts
from opwheel.verify import Finding
from opwheel.verify.findings import LINK_CODES
from opwheel.verify.package import Package
from opwheel.verify.rules.gpu import cuda_major_of


@dataclass(frozen=True)
class Fixes:
    environment: Environment
    package: Package
    project: str | None  # of the framework that the package is for
    declared: SpecifierSet | None
    framework: Installed | None

    def of(self, cause: Finding) -> tuple[str, ...]:
        """Alternatives, the surest first. None, if no installer can help."""
        framework, package = self.framework, self.package
        if cause.code in ("driver-too-old", "import-order") or (cause.evidence and all(map(is_driver, cause.evidence))):
            return ()
        if cause.code == "missing-framework":
            return (self._install(f"{self.project}{self.declared or ''}"),)
        if cause.code == "broken-framework" and framework:
            return (self._install(f"{framework.distribution}=={framework.version}", options="--force-reinstall"),)
        if cause.code in ("missing-binary", "damaged-binary", "wrong-python") and not package.contents.record:
            return (self._install(f"{package.name}=={package.version}", options="--force-reinstall --no-deps"),)
        is_about_framework = cause.code in (*LINK_CODES, "wrong-framework")
        return (*(self._other_framework() if is_about_framework else ()), *self._other_package())

    def _other_framework(self) -> Iterator[str]:
        framework, declared, major = self.framework, self.declared or SpecifierSet(), cuda_major_of(self.package)
        if framework is None:
            return
        project = framework.distribution
        if not declared.contains(framework.version.base_version):
            yield self._install(f"{project}{declared}")
        elif major and major != cuda_major(framework.cuda):
            # The newest admitted release whose default build is for that CUDA, as far as the shipped facts know.
            for version in declared.filter(
                sorted(map(Version, shipped_facts()["cuda"].get(project, {})), reverse=True)
            ):
                if cuda_major(known_cuda(project, version, self.environment.target) or "") == major:
                    yield self._install(f"{project}=={version}")
                    return

    def _other_package(self) -> Iterator[str]:
        """Another build of the package, with the framework left as it is."""
        name, framework = self.package.name, self.framework
        if self.package.contents.record:
            yield f"opwheel install {name} --env {self._python}"
            return
        kept = [f"{framework.distribution}=={framework.version}"] if framework else []
        yield self._install(name, *kept, options="--upgrade")
        yield self._install(name, options=f"--force-reinstall --no-deps --no-build-isolation --no-binary {name}")

    def _install(self, *requirements: str, options: str = "") -> str:
        has_pip = "pip" in self.environment.distributions
        installer = f"{self._python} -m pip install" if has_pip else f"uv pip install --python {self._python}"
        return " ".join([installer, *options.split(), *(f'"{requirement}"' for requirement in requirements)])

    @property
    def _python(self) -> str:
        python = str(self.environment.executable)
        return f'"{python}"' if " " in python else python
