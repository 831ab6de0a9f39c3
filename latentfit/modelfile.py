"""The one file format of every model: safetensors, with a JSON description in its metadata.

Nothing in it is pickled, so opening a file runs no code.
"""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from latentfit.errors import InputError
from latentfit.output import atomic_write
from latentfit.settings import FilePath

FORMAT_VERSION = 1
_KEY = "latentfit"


def save(
    path: FilePath, kind: str, config: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    """Write a model of a kind such as "hmm". `config` is anything that JSON can hold."""
    stored = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    description = {"version": FORMAT_VERSION, "kind": kind, "config": config}
    description["checksum"] = _checksum(config, stored)
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(stored, {_KEY: json.dumps(description)}))


@contextmanager
def load(path: FilePath, kind: str) -> Iterator[tuple[dict[str, Any], dict[str, Tensor]]]:
    """Yield a file's config and its tensors, on the CPU.

    Build the model inside the `with` block: a missing entry or a wrong shape met there is
    reported as a fault of the file.
    """
    with _open(path) as (file, description):
        if description["kind"] != kind:
            raise InputError(f"{path} holds a model of kind {description['kind']}, not {kind}")
        # Copies, so that the model outlives its file.
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if description["checksum"] != _checksum(description["config"], tensors):
            raise InputError(f"{path} is damaged: its contents do not match its checksum")
        yield description["config"], tensors


@contextmanager
def _open(path: FilePath) -> Iterator[tuple[Any, dict[str, Any]]]:
    Path(path).open("rb").close()  # for the system's own account of a missing file
    try:
        opened = safetensors.safe_open(path, "pt")
    except (safetensors.SafetensorError, OSError):
        raise InputError(f"{path} is not a latentfit model file, or is cut short") from None
    with opened as file:
        if _KEY not in (file.metadata() or {}):
            raise InputError(f"{path} is a safetensors file, but not a latentfit model")
        try:
            description = json.loads(file.metadata()[_KEY])
            if description["version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {description['version']}, and this latentfit "
                    f"reads up to {FORMAT_VERSION}; upgrade latentfit"
                )
            yield file, description
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise InputError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def _checksum(config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> int:
    checksum = zlib.crc32(json.dumps(config).encode())
    for name in sorted(tensors):
        if tensors[name].numel():
            checksum = zlib.crc32(
                tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum
            )
    return checksum


def pack_strings(strings: Sequence[str]) -> Tensor:
    """A long list of strings, such as a vocabulary, as a tensor: the config's size is limited."""
    return torch.frombuffer(bytearray(json.dumps(list(strings)).encode()), dtype=torch.uint8)


def unpack_strings(packed: Tensor) -> list[str]:
    return [str(string) for string in json.loads(packed.numpy().tobytes())]
