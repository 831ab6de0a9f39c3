"""`python -m latentfit`, which is how torchrun starts the command."""

from latentfit.main import main

main()
