"""A machine with a GPU: a real sshd on loopback, whose sessions find bash, one Python and the stand-in driver."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from kit.frameworks import PLATFORM_TAG
from kit.native.nvidia_driver import with_gpu
from kit.projects import write_files
from kit.workbench import wait_for
from opwheel.cache.uv import uv_program


class GpuMachine:
    def __init__(self, folder):
        self.folder, self.home, self.key = folder, folder / "home", folder / "key"
        self.cache = self.home / ".cache/opwheel-remote"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        noise = "echo Welcome; printf '<opwheel 0123456789abcdef 0 AAAA end>\\n\\377 and no newline'\n"
        write_files(
            folder, {"home/.bashrc": noise, "banner": "Authorized use only\n", "tmp/.keep": "", "bin/.keep": ""}
        )
        (folder / "bin/bash").symlink_to(shutil.which("bash"))
        self.use_python(Path(sys.executable).resolve())
        for name in ("key", "host"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        variables = with_gpu(folder / "driver", 7, 5) | {"NVIDIA_STAND_IN": "right", "HOME": self.home}
        variables |= {"PATH": folder / "bin", "TMPDIR": folder / "tmp"}
        server = f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey "{folder}/host"
            AuthorizedKeysFile "{self.key}.pub"
            Banner "{folder}/banner"
            PidFile none
            StrictModes no
            PasswordAuthentication no
            AcceptEnv *
            SetEnv {" ".join(f'"{name}={value}"' for name, value in variables.items())}
        """
        client = f"""
            Host gpu-box
            HostName 127.0.0.1
            Port {self.port}
            User {getpass.getuser()}
            UserKnownHostsFile "{folder}/known_hosts"
            IdentitiesOnly yes
            SendEnv *
        """
        known = f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}"
        write_files(folder, {"sshd_config": server, "ssh_config": client, "known_hosts": known})

    def ssh(self, key=None):
        """It hands on every variable that it gets, as srun does."""
        return shlex.join(["ssh", "-F", f"{self.folder}/ssh_config", "-i", str(key or self.key), "gpu-box"])

    def use_python(self, python):
        (self.folder / "bin/python3").unlink(missing_ok=True)
        (self.folder / "bin/python3").symlink_to(python)

    def left_behind(self):
        """Every file and folder that opwheel has left outside the cache's own two folders."""
        places = [*self.home.glob("*"), *self.cache.parent.glob("*"), *self.cache.glob("*"), *self.folder.glob("tmp/*")]
        expected = {".bashrc", ".keep", ".cache", "opwheel-remote", "files", "pythons"}
        return [path for path in places if path.name not in expected]

    def is_listening(self):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def gpu_machine(folder):
    machine = GpuMachine(folder)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # which the service would make
    with subprocess.Popen(["/usr/sbin/sshd", "-D", "-E", folder / "sshd.log", "-f", folder / "sshd_config"]) as server:
        try:
            wait_for(lambda: server.poll() is not None or machine.is_listening())
            assert server.poll() is None, (folder / "sshd.log").read_text()
            yield machine
        finally:
            server.terminate()


def serve_uv(index):
    """The real program, under the oldest version that an opwheel can have."""
    index.add("uv", "0.13", {"uv-0.13.data/scripts/uv": uv_program()}, tag=f"py3-none-{PLATFORM_TAG}")
