"""Train a small neural network end to end through an HMM, with no labels.

    python scripts/hmm_neural.py [--device cuda] [--compile] [--autocast] [--plot rings.png]

A hidden chain moves among three rings, and each step shows a noisy point on its ring. The rings
share a centre, so Gaussians describe them badly. The network gives each state a score for a
point. Training raises the likelihood of real sequences over that of the same points shuffled in
time, which only scores that reveal the slowly changing state can do.
"""

import argparse
from itertools import permutations

import torch
from torch import Tensor, nn

from latentfit.devices import resolve_device
from latentfit.plotting import figure, save_figure
from torch_hmm import ops

STATES, SEQUENCES, STEPS = 3, 64, 100


def simulate(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Points [N, 2], their states [N], and the sequences' offsets."""
    offsets = torch.arange(SEQUENCES + 1) * STEPS
    moves = (0.9 * torch.eye(STATES, device=device) + 0.1 / STATES).log()
    states = ops.sample_chain(moves.new_zeros(STATES), moves, offsets)
    radii = 1 + states + 0.4 * torch.randn(len(states), device=device)
    angles = 2 * torch.pi * torch.rand_like(radii)
    return radii[:, None] * torch.stack([angles.cos(), angles.sin()], 1), states, offsets


class NeuralHMM(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(
            nn.Linear(2, 32), nn.SiLU(), nn.Linear(32, 32), nn.SiLU(), nn.Linear(32, STATES)
        )
        self.start = nn.Parameter(torch.zeros(STATES))
        self.transitions = nn.Parameter(3 * torch.eye(STATES))

    def scores(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each state's emission scores are a log distribution over the batch's points."""
        emissions = self.network(points).float().log_softmax(0)
        return self.start.log_softmax(0), self.transitions.log_softmax(1), emissions

    def forward(self, points: Tensor, offsets: Tensor) -> Tensor:
        """The nats a step that the model gains over drawing the points in any order."""
        total = ops.log_likelihood(*self.scores(points), offsets).sum()
        return total / len(points) + points.new_tensor(len(points)).log()


def renamed(found: Tensor, states: Tensor) -> Tensor:
    """The states found, under the names that agree best with the true ones."""
    namings = torch.tensor(list(permutations(range(STATES))), device=found.device)[:, found]
    return namings[(namings == states).sum(1).argmax()]


def plot(points: Tensor, labellings: dict[str, Tensor], path: str) -> None:
    with figure(7.5, 2.7) as drawing:
        for axes, (title, states) in zip(drawing.subplots(1, 3), labellings.items(), strict=True):
            axes.scatter(
                *points.cpu().T, c=states.cpu(), s=2, cmap="plasma", vmax=2.3, linewidths=0
            )
            axes.set(title=title, aspect="equal", xticks=[], yticks=[])
        save_figure(drawing, path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a neural network through an HMM.")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--updates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--autocast", action="store_true", help="run the network in bfloat16")
    parser.add_argument("--plot", help="a picture of the states found")
    args = parser.parse_args()
    device = resolve_device(args.device)
    torch.manual_seed(args.seed)

    model = NeuralHMM().to(device)
    gain_of = torch.compile(model, fullgraph=True) if args.compile else model
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02, maximize=True)
    for update in range(1, args.updates + 1):
        points, _, offsets = simulate(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=args.autocast):
            gain = gain_of(points, offsets)
        optimizer.zero_grad()
        gain.backward()
        optimizer.step()
        if update % 50 == 0:
            print(f"update {update}: {gain.item():.3f} nats a step")

    points, states, offsets = simulate(device)
    with torch.no_grad():
        scores = model.scores(points)
    found = {"the network alone": scores[2].argmax(1), "Viterbi": ops.viterbi(*scores, offsets)[0]}
    found = {name: renamed(guesses, states) for name, guesses in found.items()}
    for name, guesses in found.items():
        print(f"states right by {name}: {(guesses == states).float().mean():.1%}")
    if args.plot:
        plot(points, {"the truth": states} | found, args.plot)


if __name__ == "__main__":
    main()
