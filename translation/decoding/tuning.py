"""A phrase translator's weights, by gradient ascent on the expected BLEU of n-best lists."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from latentfit.ascent import ascend
from latentfit.distributed import on_any_rank, world_size
from latentfit.errors import InputError
from latentfit.interruption import interruption
from latentfit.progress import bar
from translation.decoding.bleu import References, log_bleu
from translation.decoding.corpus import tokenize_corpus
from translation.decoding.phrase import FEATURES, PhraseTranslator
from translation.decoding.phrase_table import ranks_within
from translation.decoding.text import TextForm
from translation.decoding.translator import as_lines
from translation.sentences import Sentences

_ROUNDS, _N_BEST, _STEPS = 4, 50, 30
_SHARPNESS = 3.0  # of the softmax over a list, for each nat of score
_ROUNDING = 0.01
_CAUTION = 1.0  # the pull towards the starting weights, which a large set outweighs


class Round(NamedTuple):
    """Some weights, and the BLEU (0 to 100) that they gave on the development set."""

    bleu: float
    weights: dict[str, float]


class _Lists(NamedTuple):
    """Candidates padded to [S, H, ...]; `padding` [S, H] is -inf where there is none."""

    features: Tensor
    statistics: Tensor
    padding: Tensor


def tune(
    translator: PhraseTranslator,
    source: Iterable[str],
    reference: Iterable[str],
    *,
    text: TextForm = "auto",
    progress: bool = True,
) -> list[Round]:
    """Try weights on held-out pairs, leave the best in the translator, and return every round.

    Each round translates the set, adds its n-best lists to the earlier ones, and fits the next
    weights to them all. The first round has the translator's own weights, and Ctrl-C makes the
    current one the last.
    """
    sentences, wanted = _pairs(translator, as_lines(source), as_lines(reference), text)
    words, offsets = torch.from_numpy(wanted.ids).long(), torch.from_numpy(wanted.offsets)
    references = References(words, offsets, len(wanted.vocabulary))
    start = torch.from_numpy(np.array([translator.weights[name] for name in FEATURES], float))
    rounds: list[Round] = []
    pool: list[_Lists] = []
    with interruption:
        for _ in bar(range(_ROUNDS + 1), "tuning", unit="round", show=progress):
            if pool:
                lists = _Lists(*(torch.cat(parts, 1) for parts in zip(*pool, strict=True)))
                weights = _maximize(lists, start).tolist()
                translator.weights = dict(zip(FEATURES, weights, strict=True))
            n = _N_BEST if len(rounds) < _ROUNDS else 1
            pool.append(_translate(translator, sentences, wanted, references, n))
            bleu = 100 * log_bleu(pool[-1].statistics[:, 0].sum(0)).exp()
            rounds.append(Round(float(bleu), translator.weights))
            if on_any_rank(interruption.pending):
                break
    translator.weights = dict(max(rounds, key=lambda tried: tried.bleu).weights)
    return rounds


def _pairs(
    translator: PhraseTranslator, source: list[str], reference: list[str], text: TextForm
) -> tuple[list[list[str]], Sentences]:
    """The prepared sources and their references, without the pairs that have an empty side."""
    if len(source) != len(reference):
        raise InputError(
            f"the development set has {len(source):,} lines but {len(reference):,} references"
        )
    prepared = translator.prepare(source, text, translator.default_beam)
    references = tokenize_corpus(reference, translator.spelling.target, text, progress=False)
    pairs = [pair for pair in zip(prepared, references, strict=True) if pair[0].tokens and pair[1]]
    if not pairs:
        raise InputError("the development set has no pair with words on both sides")
    wanted = Sentences.from_text(line.lower() for _, line in pairs)
    return [line.tokens for line, _ in pairs], wanted


def _translate(
    translator: PhraseTranslator,
    sentences: list[list[str]],
    wanted: Sentences,
    references: References,
    n: int,
) -> _Lists:
    found = translator.candidates(sentences, n, translator.default_beam)
    numbers = wanted.vocabulary.encode(translator.table.target_vocabulary.words + found.copied)
    words, sentence = (
        torch.from_numpy(numbers[found.words]).long(),
        torch.from_numpy(found.sentence),
    )
    statistics = references.statistics(words, torch.from_numpy(found.offsets), sentence)
    ranks = ranks_within(sentence)

    def padded(values: Tensor, fill: float) -> Tensor:
        table = values.new_full((len(sentences), n, *values.shape[1:]), fill)
        return table.index_put_((sentence, ranks), values)

    return _Lists(
        padded(torch.from_numpy(found.features), 0),
        padded(statistics, 0),
        padded(statistics.new_zeros(len(sentence)), -torch.inf),
    )


def _maximize(lists: _Lists, start: Tensor) -> Tensor:
    """The weights under whose softmax over each list the expected counts have the best BLEU."""
    free = nn.Parameter(start[1:].clone())  # All but the language model's.

    def objective() -> Tensor:
        scores = lists.features @ torch.cat([start[:1], free])
        chances = (_SHARPNESS * scores + lists.padding).softmax(1)
        expected = chances.flatten() @ lists.statistics.flatten(0, 1)
        gain = (
            len(chances) * log_bleu(expected, _ROUNDING)
            - _CAUTION * (free - start[1:]).square().sum()
        )
        return gain / world_size()  # Every rank has the whole set, and `ascend` adds theirs up.

    ascend([free], objective, _STEPS)
    return torch.cat([start[:1], free.detach()])
