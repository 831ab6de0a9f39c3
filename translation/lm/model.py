"""The n-gram language model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import torch
from torch import Tensor, nn

from latentfit.devices import Device, resolve_device
from latentfit.errors import InputError, check_choice, check_limit
from latentfit.modelfile import pack_strings, unpack_strings
from latentfit.settings import FilePath
from translation.lm import arpa, estimate, symbols
from translation.ngrams import ROOT, Ngrams, preceding
from translation.sentences import Sentences, Text, split_tokens
from translation.vocabulary import Vocabulary

MAX_ORDER = 5
Smoothing = Literal["kneser-ney", "none"]

_ESTIMATORS = {"kneser-ney": estimate.kneser_ney, "none": estimate.maximum_likelihood}


@dataclass(frozen=True)
class Evaluation:
    """How well a model predicts a text. `tokens` counts the words and each sentence's end."""

    sentences: int
    tokens: int
    unknown_words: int
    log_likelihood: float
    perplexity: float
    perplexity_without_unknown: float


class LanguageModel(nn.Module):
    """P(word | the words before it), in back-off form, over sentences closed by an end symbol.

    `log_probs` and `backoffs` hold one natural logarithm for each node of `ngrams`.
    """

    keys: Tensor
    log_probs: Tensor
    backoffs: Tensor

    def __init__(
        self, vocabulary: Vocabulary, keys: Tensor, log_probs: Tensor, backoffs: Tensor
    ) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.register_buffer("keys", keys)
        self.register_buffer("log_probs", log_probs)
        self.register_buffer("backoffs", backoffs)
        self.order = len(self.ngrams.levels)

    @classmethod
    def fit(
        cls,
        text: Text | Sentences,
        order: int = 3,
        smoothing: Smoothing = "kneser-ney",
        device: Device = "cpu",
    ) -> Self:
        """Count tokenised sentences. `smoothing="none"` gives maximum likelihood."""
        check_choice("smoothing", smoothing, _ESTIMATORS)
        if not 1 <= order <= MAX_ORDER:
            raise InputError(f"the order must be from 1 to {MAX_ORDER}, not {order}")
        sentences = _sentences(text)
        if not len(sentences.ids):
            raise InputError("the text has no words to count")
        vocabulary = symbols.model_vocabulary(sentences.vocabulary.words)
        words, offsets = symbols.wrap(sentences, vocabulary, resolve_device(device))
        ngrams, nodes = Ngrams.collect(words, offsets, len(vocabulary), order)
        log_probs, backoffs = _ESTIMATORS[smoothing](ngrams, nodes, symbols.START)
        log_probs[symbols.START + 1] = 0  # Every sentence is given its start symbol.
        return cls(vocabulary, ngrams.keys, log_probs, backoffs)

    @property
    def ngrams(self) -> Ngrams:
        return Ngrams(self.keys, len(self.vocabulary))

    def log_prob(self, text: Text | Sentences) -> Tensor:
        """log P(sentence), its end included, shaped [S]."""
        words, offsets = symbols.wrap(_sentences(text), self.vocabulary, self.keys.device)
        return self.fragment_log_prob(words, offsets)

    def fragment_log_prob(self, words: Tensor, offsets: Tensor) -> Tensor:
        """log P of each run of the model's word numbers, with no context and no end: [S]."""
        fragment = torch.repeat_interleave(offsets.diff())
        totals = self.log_probs.new_zeros(len(offsets) - 1)
        return totals.index_add_(0, fragment, self._score(words, offsets))

    def evaluate(self, text: Text | Sentences) -> Evaluation:
        """The perplexity of a text, with and without the words that the model lacks."""
        sentences = _sentences(text)
        if not len(sentences):
            raise InputError("the text has no lines to score")
        words, offsets = symbols.wrap(sentences, self.vocabulary, self.keys.device)
        predicted = words != symbols.START
        scores, known = self._score(words, offsets)[predicted], words[predicted] != symbols.UNK
        return Evaluation(
            sentences=len(sentences),
            tokens=len(scores),
            unknown_words=int((~known).sum()),
            log_likelihood=float(scores.sum()),
            perplexity=float((-scores.mean()).exp()),
            perplexity_without_unknown=float((-scores[known].mean()).exp()),
        )

    def next_word(self, beginning: str | Sequence[str] = ()) -> dict[str, float]:
        """P(word | a sentence begins thus) for every word and `</s>`, the likeliest first."""
        tokens = split_tokens(beginning) if isinstance(beginning, str) else beginning
        context = [symbols.START, *symbols.encode(tokens, self.vocabulary).tolist()][-self.order :]
        rows = self.keys.new_tensor([*context, 0]).repeat(len(self.vocabulary), 1)
        rows[:, -1] = torch.arange(len(rows), device=rows.device)
        offsets = torch.arange(len(rows) + 1, device=rows.device) * rows.shape[1]
        probs = self._score(rows.flatten(), offsets).view_as(rows)[:, -1].exp()
        ranked = probs.sort(descending=True, stable=True)
        return {
            self.vocabulary.words[word]: prob
            for word, prob in zip(ranked.indices.tolist(), ranked.values.tolist(), strict=True)
            if word != symbols.START
        }

    def _score(self, words: Tensor, offsets: Tensor) -> Tensor:
        """log P(word | the words before it in its sentence), shaped [N]."""
        nodes = self.ngrams.find(words, offsets, self.order)
        scores = self.log_probs.take(nodes[0])
        for node, context in zip(nodes[1:], preceding(nodes[:-1], offsets), strict=True):
            scores += self.backoffs.take(context).masked_fill_(context == ROOT, 0)
            scores = self.log_probs.take(node).where(node != ROOT, scores)
        return scores

    def save(self, path: FilePath) -> None:
        """Write an ARPA file, compressed if its name ends in .gz."""
        arpa.write(path, self.vocabulary, self.ngrams, self.log_probs, self.backoffs)

    @classmethod
    def load(cls, path: FilePath, *, device: Device = "cpu") -> Self:
        """Read an ARPA file, from this program or any other."""
        device = resolve_device(device)
        return cls(*arpa.read(path)).to(device)

    def state(self) -> dict[str, Tensor]:
        """The model as tensors, to go inside a translator's file."""
        return {"words": pack_strings(self.vocabulary.words), **self.state_dict()}

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        vocabulary = Vocabulary(unpack_strings(state["words"]))
        keys, log_probs, backoffs = state["keys"], state["log_probs"], state["backoffs"]
        Ngrams(keys, len(vocabulary)).check()
        if tuple(vocabulary.words[:3]) != symbols.RESERVED:
            raise ValueError("the language model lacks its reserved symbols")
        if not (
            keys.shape == log_probs.shape == backoffs.shape
            and (torch.maximum(log_probs, backoffs) < -arpa.LOG_ZERO * math.log(10)).all()
        ):
            raise ValueError("the language model's scores are inconsistent")
        model = cls(vocabulary, keys, log_probs.double(), backoffs.double())
        check_limit("orders in the language model", model.order, arpa.MAX_ORDER)
        return model


def _sentences(text: Text | Sentences) -> Sentences:
    return text if isinstance(text, Sentences) else Sentences.from_text(text)
