"""The `latentfit` command: the packages' commands, and how a failure reaches the user.

Only this module and the demo import the model packages. Nothing here imports torch.
"""

import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated

import typer

from gp_cluster import cli as cluster_cli
from latentfit import options, output
from latentfit.errors import InputError, LatentfitWarning
from latentfit.interruption import interruption
from torch_hmm import cli as hmm_cli
from translation.cli import align, translate

_INTERRUPTED, _CLOSED_PIPE = 130, 141

app = typer.Typer(
    help="Hidden Markov models, word alignment and translation, and Gaussian-process clustering.",
    epilog="Example: latentfit demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(hmm_cli.app, name="hmm")
app.add_typer(align.app)
app.add_typer(translate.app)
app.add_typer(cluster_cli.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("latentfit", version("latentfit"))
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command(epilog="Example: latentfit demo --seed 1")
def demo(device: options.Device = "auto", seed: options.Seed = 0) -> None:
    """Fit all three models on small examples, and save plots in a new folder."""
    from latentfit.demo import run

    run(device, seed)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command, and exit with its status."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    arguments = sys.argv[1:] if arguments is None else arguments
    interruption.requested = False
    try:
        with _one_line_warnings(), _as_rank(arguments):
            try:
                app(arguments, prog_name="latentfit")
            finally:
                sys.stdout.flush()
    except SystemExit as done:
        sys.exit(done.code or (_INTERRUPTED if interruption.requested else 0))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_CLOSED_PIPE)
    except (InputError, OSError, MemoryError, RuntimeError) as error:
        if (message := _explain(error)) is None:
            raise
        print(f"error: {message}", file=sys.stderr)
        sys.exit(1)


def _explain(error: Exception) -> str | None:
    """One line for a failure that is the input's or the machine's; None for a bug."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    # PyTorch reports a failed allocation as a RuntimeError.
    if isinstance(error, MemoryError) or "allocate" in str(error):
        return "out of memory"
    return None


@contextmanager
def _one_line_warnings() -> Iterator[None]:
    def show(message: Warning | str, *details: object, **more: object) -> None:
        if not output.discard_files:
            print(f"warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("default", LatentfitWarning)
        warnings.showwarning = show
        yield


@contextmanager
def _as_rank(arguments: Sequence[str]) -> Iterator[None]:
    """Under torchrun, join the other ranks. Only the first prints and writes."""
    with ExitStack() as stack:
        if int(os.environ.get("WORLD_SIZE", "1")) > 1 and "MASTER_ADDR" in os.environ:
            from latentfit import distributed

            if "-" in arguments:
                raise InputError("under torchrun every rank reads the input: name files, not -")
            on_cpu = "--device cpu" in " ".join(arguments).replace("=", " ")
            stack.enter_context(distributed.launch("cpu" if on_cpu else "auto"))
            if not distributed.leads():
                output.discard_files = True
                stack.enter_context(
                    redirect_stdout(stack.enter_context(Path(os.devnull).open("w")))
                )
        yield
