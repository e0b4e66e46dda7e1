"""The commands that change a variable, a file or a process, and so need no index."""

import shlex
import subprocess
from dataclasses import dataclass, field

from opwheel.doctor.facts.locks import Lock
from opwheel.doctor.report import FreeLock, Link, SetVariable, ShellAction, Unset
from opwheel.install.environment import Environment


@dataclass(frozen=True)
class Fixes:
    commands: list[str] = field(default_factory=list)  # alternatives, the one that changes least first
    cautions: list[str] = field(default_factory=list)


def quoted(environment: Environment, *words: object) -> str:
    join = subprocess.list2cmdline if environment.platform.system == "windows" else shlex.join
    return join(list(map(str, words)))


def shell_fixes(action: ShellAction, environment: Environment) -> Fixes:
    is_windows = environment.platform.system == "windows"  # whose two shells set variables in different ways
    match action:
        case Unset(variables):
            return Fixes() if is_windows else Fixes([shlex.join(["unset", *variables])])
        case SetVariable(name, value):
            caution = f"the import works with {name}={value}, which its output suggests; read there at what risk"
            return Fixes([] if is_windows else [f"export {name}={value}"], [caution])
        case Link(copy, original, is_tried):
            caution = "installing its package again undoes that; do so if the other package changes or goes"
            command = shlex.join(["ln", "-sf", str(original), str(copy)])
            return Fixes([command], [caution if is_tried else f"that could not be tried; {caution}"])
        case FreeLock(lock):
            return _free(lock, environment)


def _free(lock: Lock, environment: Environment) -> Fixes:
    if environment.platform.system == "windows":
        deleting = ["cmd", "/c", *(["rmdir", "/s", "/q"] if lock.path.is_dir() else ["del"])]
    else:
        deleting = ["rm", "-r" if lock.path.is_dir() else "-f"]
    steps = [] if lock.is_the_systems else [quoted(environment, *deleting, lock.path)]
    if not lock.holders:
        return Fixes(steps, ["if another machine or container shares that folder, see first that it is not building"])
    # A process that is suspended would not act on a gentler signal.
    signal = "-KILL" if any(each.is_suspended for each in lock.holders) else "-TERM"
    pids = [str(each.pid) for each in lock.holders]
    ending = shlex.join(["kill", signal, *pids])
    caution = f"see first what it is, with `ps -fp {','.join(pids)}`: it loses what it has not saved"
    return Fixes([" && ".join([ending, *steps])], [caution])
