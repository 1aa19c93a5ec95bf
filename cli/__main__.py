"""python -m segcodec.cli is the segcodec command."""

from segcodec.cli.main import main

main(prog_name="segcodec")
