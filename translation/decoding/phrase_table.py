"""The translations of short runs of words, and the scores that each carries."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from latentfit.modelfile import pack_strings, unpack_strings
from translation.decoding.extraction import MAX_WIDTH, Spans, extract, turns
from translation.decoding.linked import Side
from translation.decoding.text import PAIRED_MARKS, digits_of
from translation.ngrams import ROOT, Ngrams
from translation.vocabulary import Vocabulary

FEATURES = ("channel", "direct", "channel_words", "direct_words", "rarity", "inserted")
"""What the table stores for a pair; `docs/translation.md` defines each."""

_MAX_OPTIONS = 20  # translations kept for a source phrase
_DISCOUNT = 0.75  # taken from each pair's count, since most pairs are seen once
_TURN_PRIOR = 2.0  # pseudo-occurrences that pull a pair's turns towards those of all pairs
_MIN_DROP_SHARE = 0.1  # of its occurrences that a word must go unlinked to be dropped


@dataclass(frozen=True)
class PhraseTable:
    """P pairs, sorted by `sources` [P], their nodes in `phrases`.

    `targets` [P, MAX_WIDTH] holds each pair's words after a padding of -1, `features` is
    [P, len(FEATURES)], and `turns` [P, 3] is log P(back, straight on, ahead | pair).
    """

    source_vocabulary: Vocabulary
    target_vocabulary: Vocabulary
    phrases: Ngrams
    sources: Tensor
    targets: Tensor
    features: Tensor
    turns: Tensor

    @classmethod
    def fit(cls, source: Side, target: Side) -> Self:
        """Count the phrase pairs of a word-aligned corpus, and keep the likely ones."""
        source_phrases, target_phrases = _Phrases.of(source, target), _Phrases.of(target, source)
        spans, reach = _occurrences(source, target, source_phrases, target_phrases)
        size = len(target_phrases.ngrams)
        keys = source_phrases.at(spans) * size + target_phrases.at(reach)
        keys, pair = keys.unique(return_inverse=True)
        sources, targets, counts = keys // size, keys % size, pair.bincount()

        def over_occurrences(values: Tensor, reduce: str) -> Tensor:
            result = values.new_zeros(len(keys))
            return result.scatter_reduce_(0, pair, values, reduce, include_self=False)

        features = {
            "channel": ((counts - _DISCOUNT) / target_phrases.counts[targets]).log(),
            "direct": ((counts - _DISCOUNT) / source_phrases.counts[sources]).log(),
            "channel_words": over_occurrences(spans.sum(_word_scores(source, target)), "amax"),
            "direct_words": over_occurrences(reach.sum(_word_scores(target, source)), "amax"),
            "rarity": 1 / counts,
            "inserted": over_occurrences(reach.sum(target.link_counts == 0).float(), "mean"),
        }
        turn = turns(source, target, spans, reach)
        turned = torch.bincount(3 * pair + turn, minlength=3 * len(keys)).view(-1, 3)
        usual = (turned.sum(0) + 1) / (turned.sum() + 3)
        log_turns = ((turned + _TURN_PRIOR * usual) / (counts[:, None] + _TURN_PRIOR)).log()

        eligible = (counts > 1) | over_occurrences(
            _is_bare(spans, reach, target).long(), "amax"
        ).bool()
        # Only common words may be dropped: a rarer one is worth even a poor translation.
        omitted = spans.sum((source.words >= source.n_common) & (source.link_counts == 0))
        is_lost = (omitted > 0) & (reach.sum(target.words >= target.n_common) == 0)
        eligible &= over_occurrences(is_lost.long(), "amin") == 0
        eligible &= (targets != ROOT) | (features["direct"].exp() >= _MIN_DROP_SHARE)
        merit = features["direct"] + 0.1 * (features["direct_words"] + features["channel_words"])
        kept = eligible.nonzero()[:, 0]
        kept = kept[best_first(sources[kept], merit[kept])]
        kept = kept[ranks_within(sources[kept]) < _MAX_OPTIONS]
        phrases, renumbered = source_phrases.ngrams.pruned(sources[kept])
        return cls(
            source.vocabulary,
            target.vocabulary,
            Ngrams(phrases.keys.cpu(), phrases.n_words),
            renumbered.cpu(),
            target_phrases.ngrams.spell(targets[kept], MAX_WIDTH).int().cpu(),
            torch.stack([features[name][kept].float() for name in FEATURES], dim=1).cpu(),
            log_turns[kept].cpu(),
        )

    def __len__(self) -> int:
        return len(self.sources)

    @cached_property
    def usual_turns(self) -> Tensor:
        """[3]: the turns of a word that the table lacks."""
        return (self.turns.exp().sum(0) + 1).div(len(self) + 3).log()

    def state(self) -> dict[str, Tensor]:
        return {
            "source_words": pack_strings(self.source_vocabulary.words),
            "target_words": pack_strings(self.target_vocabulary.words),
            "keys": self.phrases.keys,
            "sources": self.sources,
            "targets": self.targets,
            "features": self.features,
            "turns": self.turns,
        }

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        source = Vocabulary(unpack_strings(state["source_words"]))
        target = Vocabulary(unpack_strings(state["target_words"]))
        phrases = Ngrams(state["keys"], len(source))
        phrases.check()
        sources, targets = state["sources"].long(), state["targets"].int()
        features, log_turns = state["features"].float(), state["turns"].float()
        shapes = [(len(sources), *rest) for rest in [(), (MAX_WIDTH,), (len(FEATURES),), (3,)]]
        if not (
            [array.shape for array in (sources, targets, features, log_turns)] == shapes
            and (sources.diff() >= 0).all()
            and ((targets >= -1) & (targets < len(target))).all()
            and features.isfinite().all()
            and log_turns.isfinite().all()
        ):
            raise ValueError("its phrase table is inconsistent")
        return cls(source, target, phrases, sources, targets, features, log_turns)


def best_first(groups: Tensor, merits: Tensor) -> Tensor:
    """The order that sorts by group, and within a group from the highest merit down."""
    order = merits.argsort(descending=True, stable=True)
    return order[groups[order].argsort(stable=True)]


def ranks_within(groups: Tensor) -> Tensor:
    """Each item's place within its run of the sorted `groups`."""
    return torch.arange(len(groups), device=groups.device) - torch.searchsorted(groups, groups)


class _Phrases(NamedTuple):
    """All of a side's phrases, the `nodes` [MAX_WIDTH, N] of those that end at each token, and
    their `counts`. ROOT is the empty phrase, which occurs once for each unlinked word opposite."""

    ngrams: Ngrams
    nodes: Tensor
    counts: Tensor

    @classmethod
    def of(cls, side: Side, opposite: Side) -> "_Phrases":
        ngrams, nodes = Ngrams.collect(side.words, side.offsets, len(side.vocabulary), MAX_WIDTH)
        counts = nodes.flatten().bincount(minlength=len(ngrams))
        counts[ROOT] = (opposite.link_counts == 0).sum()
        return cls(ngrams, nodes, counts)

    def at(self, spans: Spans) -> Tensor:
        return self.nodes[spans.widths - 1, spans.stop - 1].where(spans.widths > 0, ROOT)


def _occurrences(
    source: Side, target: Side, source_phrases: _Phrases, target_phrases: _Phrases
) -> tuple[Spans, Spans]:
    """The occurrences of pairs that keep their numbers and marks, and are bare or may repeat."""
    wanted = source_phrases.counts[source_phrases.nodes] > 1
    wanted[0] = True
    spans, reach = extract(source, target, wanted)
    kept = (target_phrases.counts[target_phrases.at(reach)] > 1) | _is_bare(spans, reach, target)
    kept &= spans.sum(_fixed_codes(source)) == reach.sum(_fixed_codes(target))
    places = kept.nonzero()[:, 0]
    return spans.select(places), reach.select(places)


def _is_bare(spans: Spans, reach: Spans, target: Side) -> Tensor:
    """Whether a pair is one word and just what it is linked to: worth keeping if seen only once."""
    return (spans.widths == 1) & (reach.sum(target.link_counts == 0) == 0)


def _fixed_codes(side: Side) -> Tensor:
    """[N]: a hash of what no translation may change in a token: its digits, or that it is a
    quotation mark or a bracket. It is 0 for other tokens."""
    fixed = [word if word in PAIRED_MARKS else digits_of(word) for word in side.vocabulary.words]
    return side.words.new_tensor([zlib.crc32(part.encode()) for part in fixed])[side.words]


def _word_scores(side: Side, given: Side) -> Tensor:
    """[N]: log of the mean of P(token | linked word) over a token's links, or P(token | NULL)."""
    causes = given.words[given.ends]
    pair = (causes * len(side.vocabulary) + side.words[side.ends]).unique(return_inverse=True)[1]
    idle = torch.bincount(given.words[given.link_counts == 0], minlength=len(given.vocabulary))
    probs = pair.bincount()[pair].double() / (causes.bincount()[causes] + idle[causes])
    links = side.link_counts
    linked = probs.new_zeros(len(links)).index_add_(0, side.ends, probs) / links
    unlinked = torch.bincount(side.words[links == 0], minlength=len(side.vocabulary)).double()
    return linked.where(links > 0, (unlinked / unlinked.sum())[side.words]).log()
