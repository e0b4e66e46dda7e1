"""Real git repositories."""

import subprocess

from kit.projects import write_files


def git(folder, *arguments):
    settings = ["-c", "user.name=Tests", "-c", "user.email=tests@example.invalid", "-c", "protocol.file.allow=always"]
    command = ["git", *settings, *map(str, arguments)]
    return subprocess.check_output(command, cwd=folder, text=True, stderr=subprocess.STDOUT).strip()


def commit_all(folder):
    """Returns the commit. The folder becomes a repository if it is none."""
    git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "-m", "Change something")
    return git(folder, "rev-parse", "HEAD")


def repository(folder, files):
    write_files(folder, files)
    commit_all(folder)
    return folder
