"""Cluster genes with Gaussian processes, on one device or on many.

    python scripts/train_gp.py [TABLE] -k 10 -o model.safetensors
    torchrun --nproc-per-node 8 scripts/train_gp.py ...

Every rank reads all the data and takes its share of the genes. With no table, the data is
simulated.
"""

import argparse

import numpy as np

import gp_cluster
import latentfit


def main() -> None:
    parser = argparse.ArgumentParser(description="Cluster genes with Gaussian processes.")
    parser.add_argument("table", nargs="?", help="an expression table, wide or long")
    parser.add_argument("-k", type=int, help="the number of clusters; by default it is chosen")
    parser.add_argument("--model", choices=["shared", "independent"], default="shared")
    parser.add_argument("--method", choices=["em", "gradient"], default="em")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--checkpoint", help="a folder from which a killed run resumes")
    parser.add_argument("-o", "--output", help="the model file to write")
    args = parser.parse_args()

    if args.table:
        table = gp_cluster.read_expression(args.table)
    else:
        table = gp_cluster.simulate(1000, 6, np.arange(12.0), missing=0.1).table

    with latentfit.launch(args.device) as device:
        clustering = gp_cluster.fit(
            table,
            k=args.k or "auto",
            model=args.model,
            method=args.method,
            device=device,
            checkpoint=args.checkpoint,
        )
        if latentfit.leads():
            print(clustering.report)
            print("genes in each cluster:", *clustering.description.sizes)
            if args.output:
                clustering.save(args.output)


if __name__ == "__main__":
    main()
