"""Installs a final wheel in a clean environment, loads every binary and calls the op."""

from opwheel.smoke.environment import CleanEnvironment, clean_environment
from opwheel.smoke.trial import Outcome, Trial, probe_source, run_probe

__all__ = ["CleanEnvironment", "Outcome", "Trial", "clean_environment", "probe_source", "run_probe"]
