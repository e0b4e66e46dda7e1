"""Why an installed op package does not load, and the command that fixes it. Nothing is imported to find out."""

from opwheel.client.doctor.diagnosis import Diagnosis
from opwheel.client.doctor.examination import diagnose

__all__ = ["Diagnosis", "diagnose"]
