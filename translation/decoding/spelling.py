"""What a translator knows of its two languages' spelling: it prepares input and finishes output."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from translation.decoding import english, german
from translation.decoding.linked import Side
from translation.decoding.text import STOPS, Language, TextForm, digits_of, split_sentences

_COPIED_SHARE = 0.6  # of a name's occurrences, at least, are linked to itself
_ARTICLE_SHARE = 0.35  # of those, at most, follow an article
_PAUSES = frozenset(",;:")
_ENDINGS = STOPS | _PAUSES | set('")]')


def fold(text: str) -> str:
    """Source text as the models see it, where daß and dass are one word."""
    return text.lower().replace("ß", "ss")


class Prepared(NamedTuple):
    """A line's `sentences` of tokens for the search, and how to spell those that may come through
    unchanged. A token that keeps its capital is in no vocabulary, and so is copied."""

    sentences: list[list[str]]
    spellings: dict[str, str]
    raw: bool

    @property
    def tokens(self) -> list[str]:
        return [token for sentence in self.sentences for token in sentence]


@dataclass(frozen=True)
class Spelling:
    """`counts` has the source words with a translation, `names` the words that translate as
    themselves, `offices` the other words seen after a form of address, and `capitals` the target
    words that were seen written with one."""

    source: Language
    target: Language
    counts: dict[str, int]
    names: frozenset[str]
    offices: frozenset[str]
    capitals: dict[str, str]

    @classmethod
    def fit(
        cls, languages: Sequence[Language], source: Side, target: Side, capitals: dict[str, str]
    ) -> Self:
        words, counts = source.vocabulary.words, source.word_counts
        twins = source.words.new_tensor(target.vocabulary.encode(words).tolist())
        linked = source.words[source.ends]
        is_copy = twins[linked] == target.words[target.ends]
        copies = linked[is_copy].bincount(minlength=len(words))
        as_noun = is_copy & _follows(target, english.ARTICLES)[target.ends]
        is_name = copies >= _COPIED_SHARE * counts
        is_name &= linked[as_noun].bincount(minlength=len(words)) <= _ARTICLE_SHARE * copies
        is_name[: source.n_common] = False  # "in" translates as itself too.
        offices = linked[_follows(source, list(german.ADDRESSES))[source.ends]]
        frequencies = counts.tolist()
        return cls(
            languages[0],
            languages[1],
            {words[word]: frequencies[word] for word in linked.unique().tolist()},
            frozenset(words[word] for word in is_name.nonzero()[:, 0].tolist()),
            frozenset(words[word] for word in offices[copies[offices] == 0].unique().tolist()),
            capitals,
        )

    def prepare(self, line: str, form: TextForm) -> Prepared:
        """Tokenise and fold a line, and put known words in place of unknown ones where it can."""
        raw = self.source.is_raw(line, form)
        tokens = self.source.tokenize(line, raw)
        sentences = split_sentences(tokens) if raw else [tokens] if tokens else []
        prepared = Prepared([], {}, raw)
        for sentence in sentences:
            prepared.sentences.append(self._read(sentence, prepared, line.isupper()))
        return prepared

    def _read(self, sentence: list[str], line: Prepared, shouting: bool) -> list[str]:
        """One sentence's tokens for the search. Their spellings are added to the line's."""
        tokens: list[str] = []
        name_expected = False
        for token in sentence:
            word = fold(token)
            if token.istitle() and self._is_surname(word, tokens):
                tokens.append(token)
                continue
            is_name = name_expected and (token[0].isupper() or not line.raw)
            for piece in [token] if is_name else self._known_pieces(token):
                tokens.append(fold(piece))
                if self._keeps_spelling(piece, shouting):
                    line.spellings[tokens[-1]] = piece
            name_expected = word in german.TITLES or (token.istitle() and word in line.spellings)
        return tokens

    def _is_surname(self, word: str, before: list[str]) -> bool:
        """Whether a word that has a translation is a name here: Herr Koch."""
        return (
            bool(before)
            and before[-1] in german.ADDRESSES
            and not german.DETERMINERS.intersection(before[-3:-1])
            and self._common_count(word) > 0
            and word not in self.offices
            and word not in german.TITLES
        )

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
        if word in self.counts:
            return [token]
        if "-" in word:
            pieces = [
                piece for part in token.split("-") if part for piece in self._known_pieces(part)
            ]
            words = [piece for piece in pieces if len(piece) > 2 and piece.isalpha()]
            return pieces if any(self._common_count(fold(piece)) for piece in words) else [token]
        if (
            word.endswith(".")
            and len(word) > 3
            and word[:-1].isalpha()
            and word[:-1] in self.counts
        ):
            return [token[:-1], "."]  # taken for an abbreviation, since no capital follows
        if self.source.code != "de" or token.isupper() or german.looks_like_name(word):
            return [token]
        if self._common_count(usual := german.with_umlauts(word)):
            return [usual]
        if word.isalpha() and (form := german.reinflect(word, self._common_count, token.istitle())):
            return [form]
        return self._compounds.split(word) or [token]

    @cached_property
    def _compounds(self) -> german.Compounds:
        return german.Compounds(self.counts)

    def _common_count(self, word: str) -> int:
        """How often a word occurred, unless it is a name."""
        return 0 if word in self.names else self.counts.get(word, 0)

    def finish(self, sentences: Sequence[list[str]], line: Prepared) -> str:
        """The translations of a line's sentences, in the form in which the line came."""
        if not line.raw:
            return " ".join(line.spellings.get(word, word) for words in sentences for word in words)
        tokens: list[str] = []
        for words, source in zip(sentences, line.sentences, strict=True):
            spelled = [line.spellings.get(word) or self.capitals.get(word, word) for word in words]
            if self.target.code == "en":
                spelled = english.capitalize(spelled, proper_names=not self.capitals)
            tokens += _as_sentence(spelled, source)
        return self.target.detokenize(tokens)

    def to_json(self) -> dict[str, Any]:
        return {
            "languages": [self.source.code, self.target.code],
            "counts": self.counts,
            "names": sorted(self.names),
            "offices": sorted(self.offices),
            "capitals": self.capitals,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        source, target = (Language(str(code)) for code in saved["languages"])
        counts = {word: max(int(count), 1) for word, count in saved["counts"].items()}
        capitals = {word: str(form) for word, form in saved["capitals"].items()}
        names, offices = frozenset(saved["names"]), frozenset(saved["offices"])
        return cls(source, target, counts, names, offices, capitals)


def _follows(side: Side, words: Sequence[str]) -> Tensor:
    """[N]: whether each token comes after one of these words."""
    numbers = side.words.new_tensor(side.vocabulary.encode(words).tolist())
    return torch.isin(side.words, numbers).roll(1)


def _as_sentence(words: list[str], source: list[str]) -> list[str]:
    """The words from a capital to the marks with which their source ends."""
    ending = list(takewhile(_ENDINGS.__contains__, reversed(source)))
    body = list(dropwhile(_ENDINGS.__contains__, reversed(words)))[::-1]
    if source[0] not in _PAUSES:
        body = list(dropwhile(_PAUSES.__contains__, body))
    for place, word in enumerate(body):
        if word[:1].isalnum():
            # An address, or a name such as iPhone, keeps its spelling.
            if word.islower() and not any(mark in word[:-1] for mark in ".@:/"):
                body[place] = word[0].upper() + word[1:]
            break
    return body + ending[::-1]
