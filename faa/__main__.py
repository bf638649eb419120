from faa.cli.app import run

run()
