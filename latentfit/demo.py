"""`latentfit demo`: each package's demonstration, into a new folder."""

from itertools import count
from pathlib import Path

from gp_cluster import demo as gp_demo
from latentfit.devices import Device, resolve_device
from torch_hmm import demo as hmm_demo
from translation import demo as translation_demo

DEMOS = {
    "Hidden Markov model": hmm_demo,
    "Word alignment and translation": translation_demo,
    "Gaussian-process clustering": gp_demo,
}


def run(device: Device, seed: int) -> None:
    device = resolve_device(device)
    folder = _new_folder()
    for title, demo in DEMOS.items():
        print(f"{title}\n{'=' * len(title)}", flush=True)
        demo.run(folder, device, seed)
        print()
    print(f"Plots are in {folder}/: {', '.join(sorted(file.name for file in folder.iterdir()))}")


def _new_folder() -> Path:
    names = (Path("latentfit-demo" + (f"-{number}" if number > 1 else "")) for number in count(1))
    folder = next(name for name in names if not name.exists())
    folder.mkdir()
    return folder
