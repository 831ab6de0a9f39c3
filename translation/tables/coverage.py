"""Which words, and which pairs of words, a table has entries for."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import warn
from latentfit.modelfile import pack_strings, unpack_strings
from latentfit.settings import Backend
from translation import ops
from translation.bitext import Bitext
from translation.corpus import NumberedBitext
from translation.vocabulary import Vocabulary

_SIDES = ("source", "target")
_LEVELS_PER_HALVING = 16


@dataclass(frozen=True, eq=False)
class Coverage:
    """For each side the words and their frequencies [V], and the index of their pairs."""

    vocabularies: list[Vocabulary]
    frequencies: list[Tensor]
    pairs: ops.PairIndex
    together: Tensor  # [P], uint8: how often each pair's words meet, up to 255

    @classmethod
    def of(
        cls,
        bitext: Bitext,
        device: torch.device,
        backend: Backend,
        max_pairs: int,
        earlier: "Coverage | None" = None,
    ) -> "Coverage":
        """Cover `bitext`, and all that `earlier` covers under the same word numbers."""
        vocabularies = [side.vocabulary for side in bitext.sides]
        if earlier:
            vocabularies = list(map(Vocabulary.extended, earlier.vocabularies, vocabularies))
        shape = len(vocabularies[0]), len(vocabularies[1])
        layout, words = NumberedBitext(bitext, vocabularies).tokens(slice(None), device)
        frequencies = [words[layout.side(side)].bincount(minlength=shape[side]) for side in (0, 1)]
        pairs, together = ops.count_pairs(layout, words, shape, backend)
        if pairs.size > max_pairs:
            kept = _strongest(pairs, together, frequencies, max_pairs)
            starts = torch.searchsorted(kept, pairs.starts)
            pairs, together = ops.PairIndex(starts, pairs.targets[kept], shape[1]), together[kept]
        if earlier:
            for total, frequency in zip(frequencies, earlier.frequencies, strict=True):
                total[: len(frequency)] += frequency
            lengths = [index.starts.diff() for index in (earlier.pairs, pairs)]
            rows = [torch.arange(len(part), dtype=torch.int32, device=device) for part in lengths]
            targets = [earlier.pairs.targets, pairs.targets]
            joined = torch.cat(rows), torch.cat(lengths), torch.cat(targets)
            pairs, entries = ops.distinct_pairs(*joined, shape, backend)
            both = torch.cat([earlier.together.float(), together])
            together = both.new_zeros(pairs.size).index_add_(0, entries, both)
        return cls(vocabularies, frequencies, pairs, together.clamp_(max=255).byte())

    def to(self, device: torch.device) -> "Coverage":
        frequencies = [frequency.to(device) for frequency in self.frequencies]
        return Coverage(
            self.vocabularies, frequencies, self.pairs.to(device), self.together.to(device)
        )

    def tensors(self) -> dict[str, Tensor]:
        saved = {"pair_starts": self.pairs.starts, "pair_targets": self.pairs.targets}
        saved["together"] = self.together
        for side, name in enumerate(_SIDES):
            saved[f"{name}_words"] = pack_strings(self.vocabularies[side].words)
            saved[f"{name}_frequencies"] = self.frequencies[side]
        return saved

    @classmethod
    def from_tensors(cls, saved: Mapping[str, Tensor]) -> "Coverage":
        """The inverse of `tensors`. It checks the index, which the kernels follow unchecked."""
        vocabularies = [Vocabulary(unpack_strings(saved[f"{name}_words"])) for name in _SIDES]
        frequencies = [saved[f"{name}_frequencies"].long() for name in _SIDES]
        starts, targets = saved["pair_starts"].long(), saved["pair_targets"].int()
        together = saved["together"].byte()
        n_sources, n_targets = map(len, vocabularies)
        if not (
            [frequency.shape for frequency in frequencies] == [(n_sources,), (n_targets,)]
            and starts.shape == (n_sources + 1,)
            and starts[0] == 0
            and targets.shape == together.shape == (starts[-1],)
            and together.min() > 0
            and starts.diff().min() >= 0
            and 0 <= targets.min() <= targets.max() < n_targets
        ):
            raise ValueError("its index of word pairs does not fit its vocabularies")
        return cls(vocabularies, frequencies, ops.PairIndex(starts, targets, n_targets), together)


def _strongest(
    pairs: ops.PairIndex, together: Tensor, frequencies: list[Tensor], limit: int
) -> Tensor:
    """The entries of the `limit` or so pairs with the largest share of their rarer word's uses.

    A pair that is there whenever its rarer word is stays, whatever the limit.
    """
    levels = torch.empty_like(together, dtype=torch.uint8)
    for block in ops.blocks(pairs.size, together.device):
        sources, targets = (frequencies[side][pairs.words(side)[block]] for side in (0, 1))
        halvings = (sources.minimum(targets) / together[block]).log2()
        levels[block] = (halvings * _LEVELS_PER_HALVING).ceil().clamp(0, 255)
    sizes = levels.bincount().cumsum(0).cpu().numpy()
    last_level = max(int(np.searchsorted(sizes, limit, side="right")) - 1, 0)
    kept = (levels <= last_level).nonzero().squeeze(1)
    warn(
        f"{pairs.size:,} word pairs occur together, and the table keeps the {len(kept):,} most "
        "closely associated; raise max_pairs (--max-pairs) to keep more"
    )
    return kept
