from faa.cli.app import main

main()
