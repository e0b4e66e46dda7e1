from opwheel.cli import options


def command(
    matrix: options.MatrixFile = None,
    profile: options.Profile = None,
    json: options.Json = False,
    offline: options.Offline = False,
) -> None:
    """Show the cells, the builds, why cells are dropped, and which GPUs are skipped."""
    from opwheel.cli.output import warn
    from opwheel.cli.plan_table import print_plan
    from opwheel.plan import load_project
    from opwheel.store import Store

    plan = load_project(Store(offline=offline), matrix, profile=profile).plan
    if json:
        print(plan.to_json(), end="")
    else:
        print_plan(plan)
    for warning in plan.warnings:
        warn(warning)
