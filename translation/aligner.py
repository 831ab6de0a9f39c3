"""A word aligner: a translation table and a model of positions, in one or both directions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Unpack, get_args

import numpy as np
import torch
from torch import Tensor

from latentfit import loop, modelfile
from latentfit.batches import Batches
from latentfit.devices import Device, resolve_device
from latentfit.errors import InputError, check_choice
from latentfit.model import LatentModel, Statistics
from latentfit.progress import bar
from latentfit.report import Report
from latentfit.settings import Backend, FilePath, FitOptions, Settings
from translation import distortions, ops
from translation.bitext import Bitext
from translation.choices import (
    FORWARD,
    MAX_PAIRS,
    REVERSE,
    THRESHOLD,
    Direction,
    Directions,
    Heuristic,
    Model,
    check_combining,
    numbers_of,
)
from translation.corpus import Batch, Corpus, Gaps, NumberedBitext
from translation.lexicon import Lexicon
from translation.links import Links
from translation.sentences import offsets_of
from translation.tables import BackoffTable, Coverage, PlainTable, Table
from translation.vocabulary import Vocabulary

_CHUNK_BYTES = 96 << 20  # of new text, whose cells may need ten times what they do in training


def settings_from(options: FitOptions, model: Model) -> Settings:
    """Links stop improving long before the likelihood does, so a fit is short by default."""
    settings = Settings(**options)
    usual = 30 if settings.method == "gradient" else 3 if model == "hmm" else 5
    return replace(settings, max_iter=options.get("max_iter", usual))


def check_dtype(dtype: torch.dtype) -> None:
    if dtype not in (torch.float32, torch.float64):
        raise InputError(f"an aligner's dtype must be float32 or float64, not {dtype}")


def require_pairs(bitext: Bitext) -> None:
    if not bitext.lengths.min(axis=0).any():
        raise InputError("there is no pair with words on both sides to learn from")


class Aligner(LatentModel[Batch]):
    """P(target | source) in the forward direction, and P(source | target) in the reverse.

    With a `PlainTable` the directions train apart, and the objective is the sum of their
    log-likelihoods and the priors. With a `BackoffTable` they train by agreement, which has none.
    `translation.fit` makes one from text.
    """

    def __init__(
        self,
        table: Table,
        positions: distortions.Distortion,
        direction: Directions = "both",
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.table, self.positions = table, positions.to(table.roots)
        self.direction, self.backend = direction, backend
        self._directions = numbers_of(direction)

    @property
    def model(self) -> Model:
        return self.positions.model

    @property
    def backend(self) -> Backend:
        return self.table.backend

    @backend.setter
    def backend(self, backend: Backend) -> None:
        self.table.backend = backend

    @property
    def by_agreement(self) -> bool:
        return isinstance(self.table, BackoffTable)

    @property
    def device(self) -> torch.device:
        return self.table.roots.device

    @property
    def source_vocabulary(self) -> Vocabulary:
        return self.table.coverage.vocabularies[0]

    @property
    def target_vocabulary(self) -> Vocabulary:
        return self.table.coverage.vocabularies[1]

    # Using a model

    @torch.no_grad()
    def align(
        self,
        bitext: Bitext,
        direction: Directions | None = None,
        *,
        heuristic: Heuristic | None = None,
        threshold: float | None = None,
    ) -> Links:
        """The links of each pair, source position first, in the model's direction by default.

        One direction links each generated word to its likeliest origin, unless that is NULL.
        Both are combined by a `heuristic`, or where their mean posterior is above `threshold`.
        The default is grow-diag-final-and for ibm1 and ibm2, and `THRESHOLD` for the others.
        """
        directions = self._trained(direction or self.direction)
        check_combining(direction or self.direction, heuristic, threshold)
        if heuristic is None and threshold is None and self.model in ("ibm1", "ibm2"):
            heuristic = "grow-diag-final-and"
        by_best = len(directions) == 1 or heuristic is not None
        threshold = 0.0 if by_best else threshold or THRESHOLD
        parts = []
        for layout, scores in self._scored(bitext, directions):
            decisions = ops.decide(layout, scores, by_best, threshold, self.backend)
            if len(directions) == 1:
                parts.append(_best_links(layout, decisions, directions[0]))
            elif heuristic is None:
                parts.append(_agreed_links(layout, decisions))
            else:
                from translation.symmetrization import symmetrize

                forward, reverse = (_best_links(layout, decisions, d) for d in directions)
                parts.append(symmetrize(forward, reverse, heuristic))
        return Links.joined(parts)

    def log_prob(self, bitext: Bitext, direction: Directions | None = None) -> Tensor:
        """log P(generated side | given side, its length), summed over alignments; differentiable.

        Shaped [pairs] for one direction and [pairs, 2] for both. A pair with an empty side has 0.
        """
        directions = self._trained(direction or self.direction)
        parts = [
            ops.log_likelihood(*part, self.backend) for part in self._scored(bitext, directions)
        ]
        found = torch.cat([torch.zeros(0, 2, dtype=torch.float64, device=self.device), *parts])
        return found if len(directions) == 2 else found[:, directions[0]]

    @torch.no_grad()
    def pair_scores(self, bitext: Bitext, direction: Directions | None = None) -> Tensor:
        """How many nats a word the given side saves over word frequencies alone, for filtering.

        Shaped like `log_prob`. Unrelated sentences score near or below 0, and an empty side -inf.
        """
        directions = self._trained(direction or self.direction)
        log_probs = self.log_prob(bitext, direction).cpu().numpy().reshape(-1, len(directions))
        text = NumberedBitext(bitext, self.table.coverage.vocabularies)
        scores = np.full_like(log_probs, -np.inf)
        full = text.lengths.min(axis=0) > 0
        for column, side in enumerate(1 - d for d in directions):
            frequencies = self.table.coverage.frequencies[side].cpu().numpy()
            unigrams = np.log(np.append(frequencies, 1)[text.numbers[side]] / frequencies.sum())
            sentences = bitext.sides[side]
            baseline = np.diff(np.append(0, unigrams[sentences.ids].cumsum())[sentences.offsets])
            scores[full, column] = (log_probs[:, column] - baseline)[full] / sentences.lengths[full]
        return torch.from_numpy(scores).squeeze(1).to(self.device)

    @torch.no_grad()
    def posteriors(
        self,
        source: str | Sequence[str],
        target: str | Sequence[str],
        direction: Directions | None = None,
    ) -> Tensor:
        """P(source word i is linked to target word j) in one pair, shaped [n, m].

        For both directions it is their mean.
        """
        directions = self._trained(direction or self.direction)
        return ops.pair_posteriors(*next(self._scored(Bitext([source], [target]), directions)))

    @torch.no_grad()
    def lexicon(
        self, direction: Direction = "forward", threshold: float = 0.0, min_count: float = 0.0
    ) -> Lexicon:
        """Each given word's share of links to each whole word, where that share is at least
        `threshold` and comes from at least `min_count` expected links."""
        number = self._one_trained(direction)
        coverage, counts = self.table.coverage, self.table.counts(number).cpu().numpy()
        given, generated = (coverage.pairs.words(s).cpu().numpy() for s in (number, 1 - number))
        probability = counts / np.bincount(given, counts)[given]
        kept = (probability >= threshold) & (counts >= min_count)
        null = self.table.null_roots[1 - number].double().square()
        return Lexicon(
            coverage.vocabularies[number],
            coverage.vocabularies[1 - number],
            given[kept],
            generated[kept],
            probability[kept],
            counts[kept],
            (null / null.sum() * self.positions.null).cpu().numpy(),
        )

    @torch.no_grad()
    def distortion(self, direction: Direction, n_given: int, n_generated: int) -> Tensor:
        """D(i | j, lengths), shaped [n_generated, 1 + n_given] with NULL first.

        It is the diagonal for lengths that ibm2 has not seen, and for hmm, whose jumps have no D.
        """
        return self.positions.matrix(self._one_trained(direction), n_given, n_generated)

    # Fitting

    def fit(
        self,
        bitext: Bitext,
        *,
        keep_counts: bool = True,
        max_pairs: int = MAX_PAIRS,
        **options: Unpack[FitOptions],
    ) -> "Aligner":
        """Go on training from this model's parameters, on text that may have new words.

        With `keep_counts`, what the model has learned is a prior, so a little new text does not
        wipe it out. Gradient ascent trains the two directions apart from then on.
        """
        settings = settings_from(options, self.model)
        require_pairs(bitext)
        old, dtype = self.table, self.table.roots.dtype
        positions = self.positions.continued(bitext.lengths, keep_counts)
        coverage = Coverage.of(bitext, self.device, self.backend, max_pairs, old.coverage)
        kind = BackoffTable if self.by_agreement and settings.method == "em" else PlainTable
        self.table = kind(coverage, dtype, self.backend)
        self.table.take_over(old, keep_counts)
        self.positions = positions
        loop.run(self, self.batches(bitext), settings, description=self.model)
        return self

    def batches(self, bitext: Bitext) -> Batches[Batch]:
        """This rank's share of text whose words the model knows, for the fit loop."""
        return Batches(self._corpus(bitext), self.device)

    def log_likelihood(self, batch: Batch) -> Tensor:
        scores = self._scores(batch, self._directions)
        return ops.log_likelihood(batch.layout, scores, self.backend).sum()

    def log_prior(self) -> Tensor | float:
        return self.table.log_prior() + self.positions.log_prior()

    def e_step(self, batch: Batch, totals: Statistics) -> Tensor:
        scores = self._scores(batch, (FORWARD, REVERSE) if self.by_agreement else self._directions)
        table_counts = self.table.pair_accumulator(totals)
        counts = ops.expected_counts(batch.layout, scores, table_counts, backend=self.backend)
        totals.add("null_counts", counts.null)
        totals.add("position_counts", counts.prior)
        return counts.log_likelihood.sum()

    def m_step(self, totals: Statistics) -> None:
        self.table.update(totals)
        self.positions.update(totals["position_counts"])

    # Model files

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """The whole model, as tensors and a description that JSON can hold."""
        description = {
            "model": self.model,
            "direction": self.direction,
            "agreement": self.by_agreement,
            "positions": self.positions.config(),
            "report": self.report and self.report.to_json(),
        }
        return self.table.coverage.tensors() | self.state_dict(), description

    @classmethod
    def from_state(cls, tensors: Mapping[str, Tensor], description: Mapping[str, Any]) -> "Aligner":
        kind = BackoffTable if description["agreement"] else PlainTable
        dtype = tensors["table.roots"].dtype
        check_dtype(dtype)
        table = kind(Coverage.from_tensors(tensors), dtype)
        positions = distortions.KINDS[description["model"]](**description["positions"])
        aligner = cls(table, positions, description["direction"])
        aligner.load_state_dict({name: tensors[name] for name in aligner.state_dict()})
        if not all(parameter.isfinite().all() for parameter in aligner.parameters()):
            raise ValueError("a parameter is not finite")
        aligner.report = description["report"] and Report.from_json(description["report"])
        return aligner

    def save(self, path: FilePath) -> None:
        tensors, description = self.state()
        modelfile.save(path, "aligner", description, tensors)

    @classmethod
    def load(cls, path: FilePath, device: Device = "cpu", backend: Backend = "auto") -> "Aligner":
        with modelfile.load(path, "aligner") as (description, tensors):
            aligner = cls.from_state(tensors, description)
        aligner.backend = backend
        return aligner.to(resolve_device(device))

    # Helpers

    def _trained(self, direction: Directions) -> tuple[int, ...]:
        directions = numbers_of(direction)
        if not self.by_agreement and not set(directions) <= set(self._directions):
            raise InputError(f"this model was trained in the {self.direction} direction alone")
        return directions

    def _one_trained(self, direction: Direction) -> int:
        check_choice("direction", direction, get_args(Direction))
        return self._trained(direction)[0]

    def _corpus(self, bitext: Bitext) -> Corpus:
        coverage = self.table.coverage
        return Corpus(NumberedBitext(bitext, coverage.vocabularies), coverage.pairs, self.backend)

    def _scores(self, batch: Batch, directions: tuple[int, ...]) -> ops.Scores:
        table, null = self.table.probabilities()
        prior = self.positions.prior(batch)
        return ops.Scores(table, batch.entries, null, batch.null_entries, prior, directions)

    def _scored(
        self, bitext: Bitext, directions: tuple[int, ...]
    ) -> Iterator[tuple[ops.Layout, ops.Scores]]:
        """Any text, chunk by chunk. Each cell that the table lacks gets a row of its own."""
        corpus = self._corpus(bitext)
        filler = cache(lambda: self.table.gap_filler(corpus.text))
        chunks = Batches(corpus, self.device, shard=False, chunk_bytes=_CHUNK_BYTES).chunks
        for chunk in bar(chunks, "aligning", unit="chunk"):
            batch = corpus.select(chunk, self.device)
            scores = self._scores(batch, directions)
            if batch.layout.n_cells and batch.entries.max() == corpus.pairs.size:
                missing = (batch.entries == corpus.pairs.size).nonzero().squeeze(1)
                table = scores.table.index_select(0, batch.entries)
                table.index_copy_(0, missing, filler()(Gaps(chunk, batch.layout, missing)))
                rows = torch.arange(len(table), dtype=torch.int32, device=self.device)
                scores = scores._replace(table=table, entries=rows)
            yield batch.layout, scores


def _best_links(layout: ops.Layout, decisions: ops.Decisions, direction: int) -> Links:
    side = 1 - direction
    best = decisions.best[layout.side(side)].cpu().numpy()
    pairs = np.repeat(np.arange(len(layout)), layout.lengths[side])
    own = np.arange(len(best)) - offsets_of(layout.lengths[side])[pairs]
    source, target = (best, own) if direction == FORWARD else (own, best)
    linked = best >= 0
    return Links.from_arrays(pairs[linked], source[linked], target[linked], len(layout))


def _agreed_links(layout: ops.Layout, decisions: ops.Decisions) -> Links:
    pairs, source, target = layout.positions_of(np.flatnonzero(decisions.linked.cpu().numpy()))
    offsets = offsets_of(np.bincount(pairs, minlength=len(layout)))
    return Links(source.astype(np.int32), target.astype(np.int32), offsets)
