"""What an import that does not end is waiting for."""

import os

from opwheel.doctor.facts.import_watch import Hang
from opwheel.doctor.facts.installed import Distributions, InstalledProvider
from opwheel.doctor.facts.locks import Lock
from opwheel.doctor.report import FreeLock, Problem
from opwheel.verify import Finding


def explain_hang(hang: Hang, package: InstalledProvider, distributions: Distributions) -> Problem:
    if hang.lock:
        return _locked(hang.lock)
    frames = [frame for stack in hang.stacks for frame in stack]
    own = [(path, frame) for frame in frames for by, path in distributions.owners_of(frame.file) if by is package]
    path, where = (own[0][0], f"at line {own[0][1].line}") if own else (str(package), "as it is imported")
    message = f"stands still {where}, and nothing is being compiled"
    if hang.children:
        message += f"; it has started {', '.join(dict.fromkeys(child.name for child in hang.children))}"
    if hang.polled:
        message += f"; it keeps asking for {hang.polled[0]}"
        if not os.access(hang.polled[0], os.F_OK):
            message += ", which is not there"
    remedy = f"Give it what the stack shows it waiting for, or send this report to the maintainers of {package.name}."
    return Problem(Finding("import-hangs", "error", path, message, remedy))


def _locked(lock: Lock) -> Problem:
    if lock.sign_of_use:
        message = f"is a lock that the import waits for; {lock.sign_of_use}"
        is_a_mere_file = not lock.is_the_systems and not lock.holders
        remedy = "Let its holder finish." + " If you know that there is none, delete the lock." * is_a_mere_file
    elif lock.holders:
        holders = ", ".join(map(str, lock.holders))
        message = f"is a lock that the import waits for; nothing is being compiled, but it is held by {holders}"
        remedy = "Let that process finish, or end it."
    else:
        message = "is a stale lock: the import waits for it to go, and no build here is using it"
        remedy = "Delete it. A build that is killed leaves its lock behind."
    finding = Finding("locked", "error", str(lock.path), message, remedy)
    return Problem(finding, None if lock.sign_of_use else FreeLock(lock))
