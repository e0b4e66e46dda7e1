from kit.releases import github, planned, waits  # noqa: F401 (fixtures)
from kit.workbench import bench  # noqa: F401 (fixture)
