"""Train a hidden Markov model, on one device or on many.

    python scripts/train_hmm.py [TABLE --sequence COLUMN] --states 16 -o model.hmm
    torchrun --nproc-per-node 8 scripts/train_hmm.py ...

Every rank reads all the data and takes its share of the sequences. With no table, the data is
simulated.
"""

import argparse

import numpy as np

import latentfit
import torch_hmm


def simulate(n_states: int, count: int, length: int) -> tuple[np.ndarray, list[int]]:
    moves = 0.9 * np.eye(n_states) + 0.1 / n_states
    means = np.random.default_rng(0).normal(0, 1.5, (n_states, 8))
    truth = torch_hmm.HMM("stationary", moves, torch_hmm.Gaussian(means, variances=1))
    lengths = [length] * count
    return np.concatenate(truth.sample(lengths, seed=0)[0]), lengths


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a hidden Markov model.")
    parser.add_argument("table", nargs="?", help="a row for each step")
    parser.add_argument("--sequence", help="the column that names each row's sequence")
    parser.add_argument("--states", type=int, default=4)
    parser.add_argument("--method", choices=["em", "gradient"], default="em")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--checkpoint", help="a folder from which a killed run resumes")
    parser.add_argument("-o", "--output", help="the model file to write")
    args = parser.parse_args()

    if args.table:
        recording = torch_hmm.read_sequences(args.table, sequence=args.sequence)
        x, lengths = recording.values, recording.lengths
    else:
        x, lengths = simulate(args.states, count=200, length=100)

    with latentfit.launch(args.device) as device:
        model = torch_hmm.fit(
            x,
            args.states,
            lengths=lengths,
            method=args.method,
            device=device,
            checkpoint=args.checkpoint,
        )
        if latentfit.leads():
            print(model.summary())
            if args.output:
                model.save(args.output)


if __name__ == "__main__":
    main()
