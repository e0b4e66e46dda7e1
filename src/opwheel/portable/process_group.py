"""Starts a program so that it can be ended with all that it has started, and with nothing else."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

# It leads the group, and ends it when its input closes, which also happens if we are killed.
# SIGTERM comes first: ninja gives each compiler a group of its own, and passes that signal on to them.
GROUP_LEADER = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
asking = {signal.SIGTTIN, signal.SIGTTOU}
try:
    for number in asking:
        signal.signal(number, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, asking)
    os.read(0, 1)
except KeyboardInterrupt:
    signal.pthread_sigmask(signal.SIG_BLOCK, asking)
    os.write(2, b"error: a program asked for input at the terminal, such as a password, and cannot get any\\n")
finally:
    os.killpg(0, signal.SIGTERM)
    time.sleep(1)
    os.killpg(0, signal.SIGKILL)
"""
CREATE_SUSPENDED, EXTENDED_LIMITS, KILL_ON_JOB_CLOSE, BREAKAWAY_OK = 0x4, 9, 0x2000, 0x800  # from Windows' headers


class ProcessGroup:
    """A process group, or a job object on Windows. `output` gives what its members write to stdout and stderr."""

    def __init__(
        self, command: Sequence[str], env: Mapping[str, str] | None, cwd: Path | None, stdin: BinaryIO | None = None
    ) -> None:
        reading, writing = os.pipe()
        self.output = os.fdopen(reading, "rb")
        options = {"stdin": stdin or subprocess.DEVNULL, "stdout": writing, "stderr": writing, "env": env, "cwd": cwd}
        try:
            self.child = self._start(command, options)
        except BaseException:
            self.output.close()
            raise
        finally:
            os.close(writing)

    def wait(self, timeout: float | None) -> int | None:
        """The program's exit code, or None if the time ran out."""
        try:
            return self.child.wait(timeout)
        except subprocess.TimeoutExpired:
            return None

    if sys.platform == "win32":

        def _start(self, command: Sequence[str], options: dict[str, Any]) -> subprocess.Popen[bytes]:
            self._kernel = ctypes.WinDLL("kernel32")
            self._kernel.CreateJobObjectW.restype = ctypes.c_void_p
            # Suspended, or it could start others before it is in the job.
            child = subprocess.Popen(command, creationflags=CREATE_SUSPENDED, **options)
            handle = ctypes.c_void_p(int(vars(child)["_handle"]))
            self._job = ctypes.c_void_p(self._kernel.CreateJobObjectW(None, None))
            limits = (ctypes.c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
            limits[4] = KILL_ON_JOB_CLOSE | BREAKAWAY_OK
            self._kernel.SetInformationJobObject(self._job, EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
            self._kernel.AssignProcessToJobObject(self._job, handle)
            ctypes.WinDLL("ntdll").NtResumeProcess(handle)
            return child

        def stop(self) -> None:
            """Begins to end every member. Any thread may call it, until `close`."""
            self._kernel.TerminateJobObject(self._job, 1)
            self.child.kill()

        def close(self, at_once: bool = False) -> None:
            """Ends every member that is left."""
            self.stop()
            self.child.wait()
            self._kernel.CloseHandle(self._job)

    else:

        def _start(self, command: Sequence[str], options: dict[str, Any]) -> subprocess.Popen[bytes]:
            # These would stop the leader while it starts. It inherits the mask.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTIN, signal.SIGTTOU})
            try:
                self._leader = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-B", "-c", GROUP_LEADER],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=options["stderr"],
                    **joining_group(0),
                )
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            self._is_stopping = False
            try:
                return subprocess.Popen(command, **options, **joining_group(self._leader.pid))
            except BaseException:
                self._kill()
                raise

        def stop(self) -> None:
            """Begins to end every member. Any thread may call it, until `close`."""
            assert self._leader.stdin
            self._is_stopping = True
            self._leader.stdin.close()

        def close(self, at_once: bool = False) -> None:
            """Ends every member that is left. If the program still runs, they first get a second to end theirs."""
            if not at_once and (self._is_stopping or self.child.poll() is None):
                self.stop()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._leader.wait(10)
            self._kill()
            self.child.kill()  # it may have left the group
            self.child.wait()

        def _kill(self) -> None:
            # Until we have reaped the leader, no other process or group can have its id.
            if self._leader.returncode is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS, if only zombies are left
                    os.killpg(self._leader.pid, signal.SIGKILL)
            self.stop()
            self._leader.wait()


def joining_group(group: int) -> dict[str, Any]:
    """Popen's options for a child in this process group, or for 0 in a new one."""
    assert sys.platform != "win32"
    if sys.version_info >= (3, 11):
        return {"process_group": group}
    return {"preexec_fn": lambda: os.setpgid(0, group)}
