"""The zipapp's entry point. A step imports only the modules that it needs."""

import sys

if sys.argv[1:2] == ["--step"]:
    from opwheel.smoke.probe.worker.main import main
else:
    from opwheel.smoke.probe.main import main

sys.exit(main())
