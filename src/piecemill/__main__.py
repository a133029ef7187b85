"""`python -m piecemill`."""

from piecemill.cli import main

main()
