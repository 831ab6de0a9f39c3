"""The ways to translate each run of words in a batch of sentences, scored for the search."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from translation.decoding import phrase_table
from translation.decoding.extraction import MAX_WIDTH
from translation.decoding.lm_table import LOG_FLOOR
from translation.decoding.phrase_table import PhraseTable, best_first
from translation.lm import symbols
from translation.lm.model import LanguageModel
from translation.ngrams import ROOT
from translation.sentences import Sentences, offsets_of, positions_in

FEATURES = (*phrase_table.FEATURES, "dropped", "words", "phrases")
"""The scores that an option has wherever it is used."""

OPTION = np.dtype(
    [
        ("estimate", np.float32),  # `score` with the language model's opinion out of context
        ("score", np.float64),
        ("turns", np.float32, 3),
        ("length", np.int32),
        ("lm_words", np.int32, MAX_WIDTH),
        ("words", np.int32, MAX_WIDTH),
    ],
    align=True,
)


class Options(NamedTuple):
    """`spans[token, width - 1]` is the range of `records` for the phrase that starts there.

    `features` [O, len(FEATURES)] and `turns` [O, 3] are the records' scores before weighting.
    Words are numbered as the table's targets, followed by the words that are `copied`.
    """

    spans: np.ndarray
    records: np.ndarray
    features: np.ndarray
    turns: np.ndarray
    copied: list[str]


def gather_options(
    text: Sentences,
    table: PhraseTable,
    lm: LanguageModel,
    lm_numbers: Tensor,
    weights: Mapping[str, float],
) -> Options:
    """Look up every phrase of the text. `lm_numbers` is the model's number for each target word."""
    nodes, copied = _source_nodes(text, table)
    phrases, phrase_of_span = nodes.unique(return_inverse=True)
    bounds = torch.searchsorted(table.sources, torch.stack([phrases, phrases + 1], 1)).flatten()
    rows = torch.from_numpy(positions_in(bounds.numpy(), 2 * np.arange(len(phrases))))

    copies = torch.full((len(copied), MAX_WIDTH), -1, device="cpu")
    copies[:, -1] = _numbered(len(copied), len(lm_numbers))
    sources = torch.cat([table.sources[rows], _numbered(len(copied), len(table.phrases))])
    targets = torch.cat([table.targets[rows], copies])
    lengths = (targets >= 0).sum(1)
    stored = nn.functional.pad(table.features[rows], (0, 0, 0, len(copied)))
    turns = torch.cat([table.turns[rows], table.usual_turns.expand(len(copied), -1)])
    features = torch.column_stack(
        [stored, lengths == 0, lengths, torch.ones_like(lengths)]
    ).double()
    scores = features @ features.new_tensor([weights[name] for name in FEATURES])

    lm_numbers = torch.cat([lm_numbers, torch.from_numpy(symbols.encode(copied, lm.vocabulary))])
    estimates = scores + lm.fragment_log_prob(
        lm_numbers[targets[targets >= 0]], torch.from_numpy(offsets_of(lengths.numpy()))
    ).clamp(min=LOG_FLOOR)
    order = best_first(sources, estimates)
    words = targets.gather(1, (_numbered(MAX_WIDTH) - lengths[:, None]) % MAX_WIDTH)[order]
    records = np.empty(len(order), OPTION)
    records["estimate"], records["score"] = estimates[order], scores[order]
    records["turns"], records["length"] = weights["turns"] * turns[order], lengths[order]
    records["words"], records["lm_words"] = words, lm_numbers[words]
    ranges = torch.searchsorted(sources, torch.stack([phrases, phrases + 1], 1))
    return Options(
        ranges[phrase_of_span].numpy(),
        records,
        features[order].numpy(),
        turns[order].numpy(),
        copied,
    )


def _source_nodes(text: Sentences, table: PhraseTable) -> tuple[Tensor, list[str]]:
    """[N, MAX_WIDTH]: the node of the phrase of each width that starts at each token.

    Also the words that have no translation by themselves, whose nodes follow the table's.
    """
    numbers = torch.from_numpy(table.source_vocabulary.encode(text.vocabulary.words)).long()
    tokens = torch.from_numpy(text.ids).long()
    ending = table.phrases.find(numbers[tokens], torch.from_numpy(text.offsets), MAX_WIDTH)
    nodes = torch.stack([row.roll(-shift) for shift, row in enumerate(ending)], dim=1)

    first, last = torch.searchsorted(table.sources, torch.stack([numbers + 1, numbers + 2]))
    untranslated = ((numbers + 1 == ROOT) | (first == last)).nonzero()[:, 0]
    singles = numbers + 1
    singles[untranslated] = _numbered(len(untranslated), len(table.phrases))
    nodes[:, 0] = singles[tokens]
    return nodes, [text.vocabulary.words[word] for word in untranslated.tolist()]


def _numbered(count: int, first: int = 0) -> Tensor:
    return torch.arange(first, first + count, device="cpu")
