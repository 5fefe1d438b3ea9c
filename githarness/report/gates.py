"""The report of a run that only ran gates."""

from githarness.report.model import Report


class GatesReport(Report):
    """Nothing was reviewed, so its closing line speaks of gates alone."""
