"""A set of n-grams held as one sorted array of integers.

Every n-gram is a node of a trie, and its key is `prefix's node * n_words + last word`. A node is
its key's position in the sorted keys, so node 0 is the empty n-gram, node `1 + word` is a single
word, each order follows the one below it, and a batch of look-ups is one `searchsorted`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from latentfit.cpu import kernel, run_threads, thread_count

ROOT = 0
"""The node of the empty n-gram, which also stands for "no such n-gram"."""

_MANY = 100_000  # look-ups that are worth loading a kernel for


@dataclass(frozen=True)
class Ngrams:
    """The sorted `keys` [nodes] of n-grams over the words 0 to `n_words` - 1."""

    keys: Tensor
    n_words: int

    @classmethod
    def of_words(cls, n_words: int, device: torch.device) -> "Ngrams":
        """The empty n-gram and every single word."""
        return cls(torch.arange(-1, n_words, device=device), n_words)

    @classmethod
    def collect(
        cls, words: Tensor, offsets: Tensor, n_words: int, order: int
    ) -> tuple["Ngrams", Tensor]:
        """All n-grams of some sentences up to `order`, and what `find` would return for them."""
        ngrams = cls.of_words(n_words, words.device)
        nodes = words.new_empty(order, len(words))
        nodes[0] = words + 1
        for n in range(1, order):
            ngrams, nodes[n] = ngrams.extended(preceding(nodes[n - 1], offsets), words)
        return ngrams, nodes

    def __len__(self) -> int:
        return len(self.keys)

    def check(self) -> None:
        """Raise ValueError unless the keys form a trie. Keys read from a file may not."""
        words = self.of_words(self.n_words, self.keys.device).keys
        if not (
            self.keys.dtype == torch.int64
            and torch.equal(self.keys[: len(words)], words)
            and (self.keys.diff() > 0).all()
            and (self.prefixes[1:] < torch.arange(1, len(self), device=words.device)).all()
        ):
            raise ValueError("its n-grams are out of order")

    def extended(self, prefixes: Tensor, words: Tensor) -> tuple["Ngrams", Tensor]:
        """These n-grams with the next order added, and the node of each given prefix and word.

        A prefix that is ROOT adds nothing, and gives ROOT.
        """
        absent = prefixes == ROOT
        wanted = words.add(prefixes, alpha=self.n_words).masked_fill_(absent, 0)
        keys, ranks = wanted.unique(return_inverse=True)
        skipped = int(absent.any())
        nodes = ranks.add_(len(self) - skipped).masked_fill_(absent, ROOT)
        return Ngrams(torch.cat([self.keys, keys[skipped:]]), self.n_words), nodes

    def pruned(self, nodes: Tensor) -> tuple["Ngrams", Tensor]:
        """Only the single words, `nodes` and their prefixes; and the new numbers of `nodes`."""
        kept = self.keys < self.n_words
        kept[nodes] = True
        for level in reversed(self.levels):
            kept[self.prefixes[level][kept[level]]] = True
        numbers = kept.cumsum(0) - 1
        keys = numbers[self.prefixes] * self.n_words + self.last_words
        keys[ROOT] = -1
        return Ngrams(keys[kept], self.n_words), numbers[nodes]

    def child(self, prefixes: Tensor, words: Tensor) -> Tensor:
        """The node of each prefix followed by a word, or ROOT. An unknown word is -1."""
        if self.keys.is_cpu and len(words) >= max(_MANY, len(self) // 8):
            return self._child_by_kernel(prefixes, words)
        wanted = prefixes * self.n_words + words
        nodes = torch.searchsorted(self.keys, wanted).clamp_(max=len(self) - 1)
        return nodes.where((self.keys[nodes] == wanted) & (prefixes != ROOT) & (words >= 0), ROOT)

    def _child_by_kernel(self, prefixes: Tensor, words: Tensor) -> Tensor:
        nodes = torch.empty(len(words), dtype=torch.int64, device="cpu")
        fixed = self.keys.numpy(), self._children_stops.numpy(), self.n_words
        pieces = (t.contiguous().tensor_split(thread_count()) for t in (prefixes, words, nodes))
        run_threads(
            lambda piece: _search_children(*fixed, *(t.numpy() for t in piece)),
            list(zip(*pieces, strict=True)),
        )
        return nodes

    @cached_property
    def _children_stops(self) -> Tensor:
        """[nodes]: the n-grams that extend node k run from entry k - 1 up to entry k."""
        return self.prefixes.bincount(minlength=len(self)).cumsum(0)

    def find(self, words: Tensor, offsets: Tensor, order: int) -> Tensor:
        """[order, N]: at [n - 1, t], the node of the n words that end at t, or ROOT."""
        nodes = [words + 1]
        for _ in range(order - 1):
            nodes.append(self.child(preceding(nodes[-1], offsets), words))
        return torch.stack(nodes)

    @cached_property
    def prefixes(self) -> Tensor:
        """[nodes]: each n-gram without its last word."""
        return self.keys.clamp(min=0) // self.n_words

    @cached_property
    def last_words(self) -> Tensor:
        """[nodes]: each n-gram's last word."""
        return self.keys % self.n_words

    @cached_property
    def levels(self) -> list[slice]:
        """The nodes of order 1, of order 2, and so on."""
        levels, start = [], 1
        while start < len(self):
            stop = int(torch.searchsorted(self.keys, start * self.n_words))
            levels.append(slice(start, stop))
            start = stop
        return levels

    def suffixes(self) -> Tensor:
        """[nodes]: the longest listed n-gram that each n-gram ends with, itself aside."""
        suffixes = torch.zeros_like(self.keys)
        for depth, level in enumerate(self.levels[1:]):
            words, context = self.last_words[level], suffixes[self.prefixes[level]]
            found = torch.zeros_like(words)
            for _ in range(depth):
                missing = (found == ROOT).nonzero()[:, 0]
                found[missing] = self.child(context[missing], words[missing])
                context = suffixes[context]
            suffixes[level] = found.where(found != ROOT, words + 1)
        return suffixes

    def spell(self, nodes: Tensor, width: int) -> Tensor:
        """[len(nodes), width]: the words of each n-gram, with -1 in front of a shorter one."""
        columns = []
        for _ in range(width):
            columns.append(self.last_words[nodes].where(nodes != ROOT, -1))
            nodes = self.prefixes[nodes]
        return torch.stack(columns[::-1], dim=1)


def preceding(nodes: Tensor, offsets: Tensor) -> Tensor:
    """[..., N]: the node one position earlier, and ROOT at the start of each sentence."""
    earlier = nodes.roll(1, dims=-1)
    starts = offsets[:-1]
    return earlier.index_fill_(-1, starts[starts < nodes.shape[-1]], ROOT)


@kernel(allocates=False)
def _search_children(
    keys: np.ndarray,
    stops: np.ndarray,
    n_words: int,
    prefixes: np.ndarray,
    words: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """`Ngrams.child` by a binary search among each prefix's own children, which share the cache."""
    for place in range(len(words)):
        prefix, word = prefixes[place], words[place]
        nodes[place] = ROOT
        if prefix == ROOT or word < 0:
            continue
        wanted, node = prefix * n_words + word, stops[prefix - 1]
        size = stops[prefix] - node
        while size > 1:
            node += size >> 1 if keys[node + (size >> 1)] <= wanted else 0
            size -= size >> 1
        if size and keys[node] == wanted:
            nodes[place] = node
