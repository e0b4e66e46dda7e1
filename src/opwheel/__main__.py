from opwheel.cli.app import main

main()
