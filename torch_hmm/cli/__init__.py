"""`latentfit hmm`. Importing this does not import torch."""

import typer

from torch_hmm.cli import decoding, fitting, generating

app = typer.Typer(
    help="Hidden Markov models of tables and FASTA files.",
    epilog="Example: latentfit hmm fit quakes.csv --states 3 --emissions poisson -o quakes.hmm",
    no_args_is_help=True,
)
for _commands in (fitting, decoding, generating):
    app.add_typer(_commands.app)
