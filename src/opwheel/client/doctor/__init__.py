"""Why an installed op package does not load, and the command that fixes it."""

from opwheel.client.doctor.consultation import diagnose
from opwheel.client.doctor.diagnosis import Diagnosis
from opwheel.client.doctor.fixes import Fixes, find_fixes

__all__ = ["Diagnosis", "Fixes", "diagnose", "find_fixes"]
