"""What a translator knows of its two languages' spelling: it prepares input and finishes output."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch

from latentfit.progress import bar
from translation.decoding import german
from translation.decoding.linked import Side
from translation.decoding.text import Language, TextForm, digits_of, is_raw

_NAME_SHARE = 0.8  # of a word's occurrences, on both sides, that a name has linked to itself


def fold(text: str) -> str:
    """Source text as the models see it, where daß and dass are one word."""
    return text.lower().replace("ß", "ss")


def tokenize_corpus(
    lines: Sequence[str], language: Language, form: TextForm, progress: bool = True
) -> list[str]:
    """Each line as tokens between spaces, in their own letter case."""
    shown = bar(lines, "tokenising", unit="line", show=progress)
    return [" ".join(language.tokenize(line, is_raw(line, form))) for line in shown]


def usual_capitals(lines: Iterable[str]) -> dict[str, str]:
    """The words that tokenised lines mostly write with a capital, even after their first word."""
    counts = Counter(word for line in lines if line != line.lower() for word in line.split(" ")[1:])
    usual = {word.lower(): word for word, _ in reversed(counts.most_common())}
    return {word: form for word, form in usual.items() if word != form}


class Prepared(NamedTuple):
    """A line's `tokens` for the search, and how to spell those that may come through unchanged."""

    tokens: list[str]
    spellings: dict[str, str]
    raw: bool


@dataclass(frozen=True)
class Spelling:
    """`counts` has the source words with a translation, `names` the words that translate as
    themselves, and `capitals` the target words that were seen written with one."""

    source: Language
    target: Language
    counts: dict[str, int]
    names: frozenset[str]
    capitals: dict[str, str]

    @classmethod
    def fit(
        cls, languages: Sequence[Language], source: Side, target: Side, capitals: dict[str, str]
    ) -> Self:
        words, counts = source.vocabulary.words, source.word_counts
        twins = source.words.new_tensor(target.vocabulary.encode(words).tolist())
        linked = source.words[source.ends]
        copied = linked[twins[linked] == target.words[target.ends]].bincount(minlength=len(words))
        is_name = copied >= _NAME_SHARE * torch.maximum(counts, target.word_counts[twins])
        frequencies = counts.tolist()
        return cls(
            languages[0],
            languages[1],
            {words[word]: frequencies[word] for word in linked.unique().tolist()},
            frozenset(words[word] for word in is_name.nonzero()[:, 0].tolist()),
            capitals,
        )

    def prepare(self, line: str, form: TextForm) -> Prepared:
        """Tokenise and fold a line, and put known words in place of unknown ones where it can."""
        raw = is_raw(line, form)
        tokens: list[str] = []
        spellings = {}
        name_expected, shouting = False, line.isupper()
        for token in self.source.tokenize(line, raw):
            word = fold(token)
            if name_expected and word not in self.counts and (token[0].isupper() or not raw):
                pieces = [token]
            else:
                pieces = self._known_pieces(token)
            for piece in pieces:
                tokens.append(fold(piece))
                if self._keeps_spelling(piece, shouting):
                    spellings[tokens[-1]] = piece
            is_forename = token.istitle() and word in spellings
            name_expected = is_forename or word in german.TITLES
        return Prepared(tokens, spellings, raw)

    def finish(self, words: list[str], line: Prepared) -> str:
        """A translation in the form in which its source came."""
        if not line.raw:
            return " ".join(line.spellings.get(word, word) for word in words)
        spelled = [line.spellings.get(word) or self.capitals.get(word, word) for word in words]
        return self.target.detokenize(spelled)

    def _keeps_spelling(self, token: str, shouting: bool) -> bool:
        word = fold(token)
        if word not in self.counts or digits_of(word):
            return True
        is_acronym = token.isupper() and len(token) > 1 and not shouting
        # Where the target text had capitals, it has shown which words take one.
        return is_acronym or (word in self.names and not self.capitals)

    def _known_pieces(self, token: str) -> list[str]:
        """The token, or the known words that it is another form of."""
        word = fold(token)
        if word in self.counts or digits_of(word):
            return [token]
        if "-" in word:
            pieces = [
                piece for part in token.split("-") if part for piece in self._known_pieces(part)
            ]
            return pieces if any(self._common_count(fold(piece)) for piece in pieces) else [token]
        if self.source.code != "de" or token.isupper():
            return [token]
        if other_form := german.reinflect(word, self._common_count, noun=token.istitle()):
            return [other_form]
        return german.split_compound(word, lambda part: self.counts.get(part, 0)) or [token]

    def _common_count(self, word: str) -> int:
        """How often a word occurred, unless it is a name."""
        return 0 if word in self.names else self.counts.get(word, 0)

    def to_json(self) -> dict[str, Any]:
        return {
            "languages": [self.source.code, self.target.code],
            "counts": self.counts,
            "names": sorted(self.names),
            "capitals": self.capitals,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        source, target = (Language(str(code)) for code in saved["languages"])
        counts = {word: max(int(count), 1) for word, count in saved["counts"].items()}
        capitals = {word: str(form) for word, form in saved["capitals"].items()}
        return cls(source, target, counts, frozenset(saved["names"]), capitals)
