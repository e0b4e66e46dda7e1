"""Every command's arguments. This imports none of the commands, so that `--help` stays quick."""

from pathlib import Path

from opwheel.cli.parser import Options, Parser, at_least

_CI_OPTIONS: Options = {
    "job": {"metavar": "JOB", "help": "A name from the plan job's output."},
    "url": {"metavar": "URL"},
    "--add": {"metavar": "GLOBS", "help": "Only these cells, if the release lacks them."},
    "--artifact": {"type": int, "required": True, "metavar": "ID", "help": "The artifact with the site."},
    "--compiled": {"type": Path, "metavar": "DIR", "help": "For the compiler caches that jobs pass on."},
    "--dir": {"type": Path, "required": True, "metavar": "DIR", "help": "The wheels and their records."},
    "--matrix": {
        "type": Path,
        "default": "build_matrix.yaml",
        "metavar": "FILE",
        "help": "The matrix. [default: %(default)s]",
    },
    "--merged": {"type": Path, "default": Path("dist"), "metavar": "DIR", "help": "For the merged wheels."},
    "--mode": {"choices": ["release", "rehearsal", "nightly"], "default": "release", "help": "The kind of run."},
    "--name": {"required": True, "metavar": "COMMIT", "help": "One that Pages has not deployed yet."},
    "--out": {"type": Path, "required": True, "metavar": "DIR", "help": "For what later jobs need."},
    "--plan": {"type": Path, "required": True, "metavar": "FILE", "help": "The plan job's plan.json."},
    "--results": {"default": "", "help": "The results of the jobs before, like 'success skipped'."},
    "--run": {"type": int, "metavar": "ID", "help": "The run whose artifacts hold the wheels."},
    "--sdist": {"type": Path, "metavar": "DIR", "help": "Holds the sdist."},
    "--site": {"type": Path, "required": True, "metavar": "DIR", "help": "The site that was deployed."},
    "--skipped": {"default": "", "help": "Why the plan job left no plan."},
    "--tag": {"required": True, "help": "The release's tag. A rehearsal and a nightly ignore it."},
}
_CI_STEPS = {
    "plan-pr": ("--out --matrix", "Plan a pull request, or a push to the main branch."),
    "plan-release": ("--tag --out --add --mode --matrix", "Check the repository's settings, and plan a release."),
    "sdist": ("--plan --out", "Build the sdist, and check it against PyPI's rules."),
    "reuse": ("job --tag --plan --dir", "Download those of a job's wheels that the release already has."),
    "build": ("job --plan --dir --compiled --sdist", "Build, verify and smoke a job's wheels, or compile one shard."),
    "gpu": ("job --plan --dir", "Run a job's wheels on its runner's GPU."),
    "merge": ("job --plan --dir --merged --run", "Merge a job's wheels for PyPI, and verify the result."),
    "smoke-merged": ("job --plan --merged", "Run a job's merged wheels on this machine."),
    "summary": ("--plan --dir --out --results --skipped", "Summarize a pull request's run; fail unless it is good."),
    "gate": ("--tag --plan --dir --out --results --run --sdist --merged", "Check a release, and prepare its files."),
    "site": ("--out --matrix", "Write the site of every release, unless Pages serves another."),
    "deploy": ("--artifact --name", "Deploy to Pages from a commit that has been deployed before."),
    "served": ("url --site", "Check that an address serves the releases of this site."),
    "watch": ("--matrix", "Report new framework releases, and whether the published wheels link against them."),
}


def add_build_commands(top: Parser) -> None:
    parser = top.add_command("init", "Read an existing package, and write its matrix and workflows.", "adopt")
    parser.add_argument(
        "package",
        nargs="?",
        type=Path,
        default=Path(),
        metavar="PACKAGE",
        help="The folder with the pyproject.toml or setup.py. [default: %(default)s]",
    )
    parser.add_path("--matrix", "FILE", "The file to write. [default: PACKAGE/build_matrix.yaml]")
    parser.add_option("--framework", "NAME", "Repeatable. [default: those that the sources use]", action="append")
    parser.add_option("--source", "ADDRESS", "Where workflows install opwheel from. [default: where this one is from]")
    parser.add_shared("--offline")

    parser = top.add_command(
        "plan", "Show the cells, the builds, why cells are dropped, and which GPUs are skipped.", "plan"
    )
    parser.add_shared("--matrix", "--profile")
    parser.add_flag("--nightly", "For wheels whose version ends in .dev and the date.")
    parser.add_option("--tag", "TAG", "Plan only what this published release lacks, from its own commit.")
    parser.add_option("--to", "DIR|s3://BUCKET/PATH", "With --tag: the release is there, and not on GitHub.")
    parser.add_shared("--repo", "--only")
    parser.add_shared("--json", "--offline")

    parser = top.add_command(
        "build", "Compile, repair, stamp, verify and smoke-test the builds that this machine can make.", "build"
    )
    parser.add_shared("--matrix", "--plan", "--profile", "--only")
    parser.add_option(
        "--builder",
        "auto|cibuildwheel|sysroot|host",
        "auto is cibuildwheel or, on Linux with no container, sysroot, which provisions its compiler. "
        "host takes the machine's. [default: auto]",
        choices=["auto", "cibuildwheel", "sysroot", "host"],
    )
    parser.add_path("--out", "DIR", "Where proven wheels go.", default="wheelhouse")
    parser.add_flag("--check", "Compile nothing: list what the script would compile, and hold that to the matrix.")
    parser.add_option("--shard", "I/N", "Compile only this share of each build's files, into the cache.")
    parser.add_flag("--audit", "Build even if nothing changed, and compile a sample of reused kernels again.")
    parser.add_flag("--no-smoke", "Stop after verify.")
    parser.add_flag("--keep", "Build even if nothing changed, and keep the folder.")
    parser.add_option(
        "--jobs",
        "N",
        "Compilers at once, counting each thread of nvcc. [default: by cores and memory]",
        type=at_least(1, int),
    )
    parser.add_option(
        "--time-budget", "MINUTES", "Stop compiling after this long, with exit code 3.", type=at_least(0, float)
    )
    parser.add_flag("--low-disk", "One build at a time, and one framework release in the cache.")
    parser.add_shared("--offline")

    parser = top.add_command(
        "merge", "Merge the proven wheels into one for each Python tag and platform, and prove that one.", "build"
    )
    parser.add_shared("--matrix", "--plan", "--profile")
    parser.add_option("--only", "GLOB", "Only the wheels that serve a matching cell id. Repeatable.", action="append")
    parser.add_path("--dir", "DIR", "What `build` wrote.", default="wheelhouse")
    parser.add_path("--out", "DIR", "Where proven merged wheels go, with their records.", default="dist")
    parser.add_option("--post", "N", "Write VERSION.postN, for a version that PyPI has already.", type=at_least(1, int))
    parser.add_flag("--no-smoke", "Stop after verify.")
    parser.add_flag("--low-disk", "Cache one framework release at a time.")
    parser.add_shared("--offline")

    parser = top.add_command("repair", "Repair and stamp a wheel that was built elsewhere.", "build")
    parser.add_argument("wheel", type=Path, metavar="WHEEL", help="The wheel as it was built.")
    parser.add_option(
        "--against", "REQUIREMENT|WHEEL", "The framework that it was built on, like torch==2.14.1.", required=True
    )
    parser.add_path("--out", "DIR", "Where the final wheel goes.", default="wheelhouse")
    parser.add_option(
        "--abi", "minor|stable", "stable: it serves later versions too.", choices=["minor", "stable"], default="minor"
    )
    parser.add_option("--cuda", "VERSION", "[default: the framework's if the wheel has GPU code, else cpu]")
    parser.add_path("--library-path", "DIR", "A folder with libraries to bundle. Repeatable.", action="append")
    parser.add_shared("--offline")

    parser = top.add_command(
        "verify", "Prove that wheels link, for any OS, without installing or running them.", "verify"
    )
    parser.add_argument("wheels", nargs="+", type=Path, metavar="WHEEL", help="Wheels, or folders of them.")
    parser.add_option(
        "--against",
        "REQUIREMENT|WHEEL",
        "The framework: a file, a version, or a range such as 'torch>=2.9' for a grid. "
        "[default: the newest that the wheel requires, or else links to; for a merged wheel, each variant's own]",
    )
    parser.add_option("--python", "X.Y", "For a wheel that serves several Pythons, the one to check.")
    parser.add_option("--optional", "GLOB", "Binaries that may fail to load. Repeatable.", action="append")
    parser.add_path("--matrix", "FILE", "Also apply the `verify` section of this matrix.")
    parser.add_shared("--offline", "--json")

    parser = top.add_command(
        "smoke", "Install final wheels in clean environments, import them, load every binary and call the op.", "build"
    )
    parser.add_argument("wheels", nargs="*", type=Path, metavar="WHEEL", help="[default: the plan's wheels in --dir]")
    parser.add_flag("--gpu", "Run the kernels. With no fitting GPU, exit code 3.")
    parser.add_option(
        "--via", "COMMAND", "Use another machine's GPU through this command, like 'ssh HOST' or 'srun -G1'."
    )
    parser.add_option("--secret", "NAME", "A variable with that command's credential. Repeatable.", action="append")
    parser.add_path("--env", "PYTHON", "Use this environment's framework, with no network and no change to it.")
    parser.add_path("--script", "FILE", "With WHEEL or --env, a script instead of the matrix's.")
    parser.add_path("--dir", "DIR", "What `build` or `merge` wrote.", default="wheelhouse")
    parser.add_flag("--all", "Every cell, not only those that `smoke.cells` chooses.")
    parser.add_shared("--matrix", "--plan", "--profile", "--only")
    parser.add_flag("--low-disk", "Cache one framework release at a time.")
    parser.add_path("--write-probe", "FILE", "Only write the probe, for a machine without opwheel.")
    parser.add_shared("--offline")


def add_release_commands(top: Parser) -> None:
    parser = top.add_command("generate", "Write the GitHub workflows and the package's loader.", "adopt")
    parser.add_shared("--matrix")
    parser.add_flag("--check", "Write nothing; exit 1 if a file is out of date.")

    parser = top.add_command(
        "preflight",
        "Check the repository's settings and what PyPI would refuse, and compile the sdist, before a tag is pushed.",
        "release",
    )
    parser.add_shared("--matrix", "--repo")
    parser.add_option("--tag", "TAG", "The tag that you are about to push.")

    parser = top.add_command(
        "index", "Add a release to the static site: a front page, and one package index for each variant.", "release"
    )
    parser.add_path("--wheelhouse", "DIR", "Add these wheels, if they pass the gate. [default: wheelhouse]")
    parser.add_option("--repo", "OWNER/NAME", "List this repository's releases instead.")
    parser.add_option("--out", "DIR|s3://BUCKET/PATH", "Where the site is kept.", default="site")
    parser.add_option("--site-url", "URL", "Where the site will be served. [default: release.site_url]")
    parser.add_shared("--tag", "--commit", "--matrix", "--plan", "--profile", "--offline", "--dry-run")

    parser = top.add_command(
        "publish",
        "Check a release, write its manifest, and upload both to GitHub, a folder or a bucket. A second run resumes.",
        "release",
    )
    parser.add_shared("--tag")
    parser.add_path("--dir", "DIR", "The wheels and their records.", default="wheelhouse")
    parser.add_path("--merged", "DIR", "Also check the merged wheels there, and list them in the manifest as PyPI's.")
    parser.add_shared("--repo")
    parser.add_option("--to", "DIR|s3://BUCKET/PATH", "Publish the wheels and their site there, and not on GitHub.")
    parser.add_option("--run", "ID", "Take wheels that the folder lacks from this run's artifacts.", type=int)
    parser.add_path(
        "--earlier",
        "WHEEL",
        "Verify and list wheels from before opwheel: these files or folders, or else those of GitHub's release --tag.",
        nargs="*",
    )
    parser.add_option("--against", "REQUIREMENT", "With --earlier: the framework, for wheels that do not name theirs.")
    parser.add_shared("--commit", "--matrix", "--plan", "--dry-run")


def add_client_commands(top: Parser) -> None:
    parser = top.add_command(
        "install", "Install the wheel that fits an environment, leaving its framework as it is.", "install"
    )
    parser.add_argument(
        "package",
        metavar="PACKAGE",
        help="The package's name, with a version like linscan==1.2 if wanted; or a wheel's file.",
    )
    parser.add_option(
        "--index",
        "URL|DIR",
        "The project's site, on the web or in S3, or a folder of wheels. "
        "[default: the site that the installed version names]",
    )
    parser.add_path("--env", "PYTHON", "The environment's Python. [default: the active environment]")
    parser.add_shared("--framework")
    parser.add_flag("--cpu", "Take the wheel without CUDA.")
    parser.add_flag("--dry-run", "Print the wheel's address and install nothing.")

    parser = top.add_command(
        "fetch", "Download the wheel that fits an environment from a CI run, and print its path.", "install"
    )
    parser.add_option("--pr", "N", "A pull request's number or address.")
    parser.add_option("--run", "ID", "A workflow run's number or address.")
    parser.add_shared("--repo")
    parser.add_path("--env", "PYTHON", "The Python that it must fit. [default: the active one]")
    parser.add_shared("--framework")
    parser.add_flag("--cpu", "As for `install`.")
    parser.add_path("--out", "DIR", "Where the wheel is put.", default="wheelhouse")
    parser.add_flag("--install", "Install it too, leaving the framework as it is.")

    parser = top.add_command(
        "doctor",
        "Try to import an installed op package or a framework, and say why that fails and what fixes it.",
        "doctor",
    )
    parser.add_argument("package", metavar="PACKAGE", help="The name that it is installed or imported by.")
    parser.add_path("--env", "PYTHON", "An interpreter, or an environment. [default: the active one]")
    parser.add_shared("--json")
    parser.add_flag("--no-import", "Only read files, and run none of the environment's code.")
    parser.add_flag("--offline", "Download nothing to check a fix.")


def add_other_commands(top: Parser) -> None:
    parser = top.add_command("cache", "Show or prune the cache.", "cache")
    step = parser.add_command("prune", "Remove what has not been used lately.", "cache")
    step.add_option("--days", "N", "Keep what was used in the last N days.", type=at_least(0, float), default=30)
    step.add_flag("--all", "Keep nothing.")
    step.add_flag("--dry-run", "List what would be removed, and change nothing.")

    parser = top.add_command(
        "schema", "Print the JSON Schema of build_matrix.yaml, or of a release's manifest.json.", "plan"
    )
    parser.add_argument(
        "of",
        nargs="?",
        choices=["matrix", "manifest"],
        default="matrix",
        metavar="matrix|manifest",
        help="[default: %(default)s]",
    )

    parser = top.add_command(
        "ci", "Steps of the generated workflows. They change together with `opwheel generate`.", None
    )
    for name, (options, description) in _CI_STEPS.items():
        step = parser.add_command(name, description, "ci")
        for option in options.split():
            step.add_shared(option, options=_CI_OPTIONS)


COMMAND_GROUPS = (add_build_commands, add_release_commands, add_client_commands, add_other_commands)
