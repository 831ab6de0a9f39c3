"""Train a word aligner on one device, or on several:

python scripts/train_aligner.py corpus.de corpus.en -o de-en.model
torchrun --nproc-per-node 4 scripts/train_aligner.py corpus.de corpus.en -o de-en.model
"""

import argparse

import latentfit
import translation
from latentfit.options import fit_options
from latentfit.output import check_outputs


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a word aligner.")
    parser.add_argument("corpus", help="`source ||| target` lines, or the source side")
    parser.add_argument("target", nargs="?", help="the target side")
    parser.add_argument("-o", "--output", required=True, help="the model file to write")
    parser.add_argument("--model", default="hmm", choices=["ibm1", "ibm2", "diagonal", "hmm"])
    parser.add_argument("--method", default="em", choices=["em", "gradient"])
    parser.add_argument("--max-iter", type=int)
    parser.add_argument("--checkpoint", help="a folder to resume from")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    check_outputs([arguments.output], [arguments.corpus, arguments.target])

    with latentfit.launch(arguments.device) as device:
        # Every rank reads the whole corpus, builds the same index, and counts its own share.
        aligner = translation.fit(
            translation.read_bitext(arguments.corpus, arguments.target),
            arguments.model,
            device=device,
            **fit_options(
                method=arguments.method,
                max_iter=arguments.max_iter,
                checkpoint=arguments.checkpoint,
            ),
        )
        if latentfit.leads():
            aligner.save(arguments.output)
            print(aligner.report)


if __name__ == "__main__":
    main()
