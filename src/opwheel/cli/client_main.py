"""The client script's `__main__.py`: those of opwheel's commands that need only pure Python."""

from opwheel.cli.app import fail, main, make_parser
from opwheel.cli.arguments import add_client_commands
from opwheel.errors import UsageError

if __name__ == "__main__":
    try:
        main(make_parser((add_client_commands,), "Get the right wheel, or find out why one does not load."))
    except ModuleNotFoundError as error:
        fail(f"this needs {error.name}, which only the whole opwheel has; install that", UsageError.exit_code)
