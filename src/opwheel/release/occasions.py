"""Turns the plan of a release into that of a rehearsal, or of tonight's nightly."""

from datetime import UTC, datetime

from opwheel.formats import Plan
from opwheel.matrix import Matrix
from opwheel.release.tags import nightly_tag


def as_rehearsal(matrix: Matrix, plan: Plan) -> Plan:
    return plan.model_copy(update={"occasion": "rehearsal", "tag": f"{matrix.ci.name}-rehearsal"})


def as_nightly(matrix: Matrix, plan: Plan) -> Plan:
    night = tonight()
    builds = tuple(build.model_copy(update={"night": night}) for build in plan.builds)
    return plan.model_copy(update={"occasion": "nightly", "tag": nightly_tag(matrix.ci.name, night), "builds": builds})


def tonight() -> int:
    return int(datetime.now(UTC).strftime("%Y%m%d"))
