"""The corpora of the alignment benchmarks: two real ones with gold links, and generated ones."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from latentfit.text import read_lines
from translation import Bitext, Links, Vocabulary, evaluate, read_links
from translation.linkfiles import LinkFile
from translation.sentences import Sentences, offsets_of

ZIPF_WORDS = 100_000


class Corpus(NamedTuple):
    """`path` holds `source ||| target` lines, and the gold links are for the first of them."""

    name: str
    path: Path
    gold: LinkFile

    def sides(self) -> list[tuple[str, ...]]:
        return list(zip(*(line.split(" ||| ") for line in read_lines(self.path)), strict=True))

    def error_rate(self, links: Links) -> float:
        return 100 * evaluate(links, *self.gold).aer


def real_corpus(data: Path, name: str, scratch: Path, pairs: int | None = None) -> Corpus:
    folder = data / "bitext" / name.lower()
    if name == "Europarl":
        sides = (
            read_lines(folder / f"gold.{language}") + read_lines(folder / f"train.{language}")
            for language in ("de", "en")
        )
        lines = list(map(" ||| ".join, zip(*sides, strict=True)))
    else:
        lines = read_lines(folder / "corpus.fr-en")
    path = scratch / f"{name}-{pairs}.txt"
    path.write_text("\n".join(lines[:pairs]) + "\n", encoding="utf-8")
    label = name if pairs is None else f"{name}, first {pairs:,}"
    return Corpus(label, path, read_links(folder / "gold.links"))


def generated(pairs: int) -> Bitext:
    """Sentences of about 22 ± 9 words, drawn independently from a Zipf vocabulary.

    The target is the source word for word, in other spellings, with a fifth of it redrawn.
    Independent words meet in far more distinct pairs than real ones do.
    """
    random = np.random.default_rng(0)
    offsets = offsets_of(random.normal(22, 9, pairs).round().clip(1, 60).astype(np.int64))
    cumulative = np.cumsum(1 / np.arange(1, ZIPF_WORDS + 1))

    def draw(count: int) -> np.ndarray:
        return np.searchsorted(cumulative, random.random(count) * cumulative[-1]).astype(np.int32)

    def sentences(ids: np.ndarray) -> Sentences:
        letters = random.integers(ord("a"), ord("z") + 1, (2 * ZIPF_WORDS, 7), dtype=np.uint8)
        words = Vocabulary(letters.view("S7").ravel().astype(str).tolist()).words
        return Sentences(Vocabulary(words[:ZIPF_WORDS]), ids, offsets)

    source = draw(offsets[-1])
    target, redrawn = source.copy(), random.random(len(source)) < 0.2
    target[redrawn] = draw(redrawn.sum())
    return Bitext(sentences(source), sentences(target))


def write_generated(pairs: int, scratch: Path) -> Corpus:
    bitext, path = generated(pairs), scratch / "generated.txt"
    words = [np.array(side.vocabulary.words, dtype=object)[side.ids] for side in bitext.sides]
    spans = map(slice, bitext.source.offsets[:-1].tolist(), bitext.source.offsets[1:].tolist())
    with path.open("w") as file:
        file.writelines(f"{' '.join(words[0][s])} ||| {' '.join(words[1][s])}\n" for s in spans)
    truth = Links.from_lists([(k, k) for k in range(n)] for n in bitext.source.lengths[:1000])
    return Corpus(f"{pairs:,}", path, LinkFile(truth, truth))
