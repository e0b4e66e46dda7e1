"""Which wheel of a set fits an environment, or else the nearest ones and why they do not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.version import Version

from opwheel.client.environment import Environment
from opwheel.client.match_choices import Choice, choices_of_manifest, choices_of_wheels
from opwheel.client.match_fit import Obstacle, cautions, obstacles
from opwheel.cuda import CPU, cuda_order
from opwheel.errors import UsageError, WheelFault
from opwheel.frameworks import minor_of
from opwheel.targets import Platform

__all__ = ["Choice", "Match", "NoMatch", "choices_of_manifest", "choices_of_wheels", "match_wheel", "obstacles"]

_NEAREST = 5


@dataclass(frozen=True)
class Match:
    choice: Choice
    cautions: tuple[str, ...]


class NoMatch(WheelFault):
    def __init__(self, environment: Environment, nearest: Sequence[tuple[Choice, list[Obstacle]]]) -> None:
        self.nearest = nearest
        lines = [f"no wheel fits {environment.executable}", f"  it has: {environment}"]
        if nearest:
            lines.append("the nearest wheels:")
        for choice, reasons in nearest:
            lines += [f"  {choice.wheel.filename}", *(f"    {reason.text}" for reason in reasons)]
        super().__init__("\n".join(lines))


def match_wheel(
    choices: Iterable[Choice], environment: Environment, *, framework: str | None = None, cpu: bool = False
) -> Match:
    """The best wheel, or `NoMatch`. `framework` settles which one is meant; `cpu` asks for a wheel without CUDA."""
    offered = [each for each in choices if framework in (None, each.framework) and (CPU in each.cudas or not cpu)]
    judged = [(choice, obstacles(choice, environment)) for choice in offered]
    with_cuda = {each.framework for each in offered if CPU not in each.cudas and _same_system(each, environment)}
    for choice, reasons in judged:
        if not reasons and choice.framework in with_cuda and _would_waste_a_gpu(choice, environment):
            reasons.append(Obstacle(2, "would not use your GPU; pass --cpu to take it"))

    fitting = [choice for choice, reasons in judged if not reasons]
    if not fitting:
        judged.sort(key=lambda pair: _preference(pair[0], environment), reverse=True)
        judged.sort(key=lambda pair: (sum(each.effort for each in pair[1]), _distance(pair[0], environment)))
        # Of wheels that fail for the same reasons, the best one speaks for all.
        distinct: dict[tuple[Obstacle, ...], tuple[Choice, list[Obstacle]]] = {}
        for choice, reasons in judged:
            distinct.setdefault(tuple(reasons), (choice, reasons))
        here = [pair for pair in distinct.values() if _same_system(pair[0], environment)]
        raise NoMatch(environment, (here or list(distinct.values()))[:_NEAREST])
    if len(frameworks := sorted({choice.framework for choice in fitting})) > 1:
        raise UsageError(
            f"there are wheels for both {' and '.join(frameworks)}, and only one can be installed; "
            "choose with --framework"
        )
    best = max(fitting, key=lambda choice: _preference(choice, environment))
    return Match(best, tuple(cautions(best, environment)))


def _same_system(choice: Choice, environment: Environment) -> bool:
    return any(Platform.of_tag(tag.platform) in (None, environment.platform) for tag in choice.wheel.tags)


def _would_waste_a_gpu(choice: Choice, environment: Environment) -> bool:
    can_use_gpu = environment.frameworks[choice.framework].cuda != CPU and bool(environment.machine.gpus)
    return can_use_gpu and CPU in choice.cudas


def _preference(choice: Choice, environment: Environment) -> tuple[object, ...]:
    """Greater is better."""
    installed = environment.frameworks.get(choice.framework)
    version = Version(choice.wheel.version.public)
    return (
        not version.is_prerelease,
        version,
        CPU not in choice.cudas,
        installed is not None and minor_of(installed.version) in choice.checked_minors,
        installed is not None and installed.cuda in choice.cudas,
        choice.built_on,
        [-number for number in cuda_order(choice.cudas[0])],  # an older toolkit asks less of the runtime
        -(choice.wheel.rank(environment.target) or 0),
        choice.wheel.filename,
    )


def _distance(choice: Choice, environment: Environment) -> tuple[int, int]:
    """How many minors of the framework and of Python lie between the wheel and the environment."""
    installed = environment.frameworks.get(choice.framework)
    minors = [int(tag.interpreter[3:]) for tag in choice.wheel.tags if tag.interpreter[3:].isdigit()]
    return (
        abs(installed.version.minor - choice.built_on.minor) if installed else 0,
        min((abs(minor - environment.python.minor) for minor in minors), default=0),
    )
