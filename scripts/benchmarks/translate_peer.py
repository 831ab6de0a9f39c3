"""NLTK's StackDecoder, given our phrases, weights and language model."""

import math
from pathlib import Path

from lm import load_kenlm
from nltk.translate import PhraseTable, StackDecoder

from translation import PhraseTranslator
from translation.decoding.options import gather_options
from translation.sentences import Sentences


class PeerLanguageModel:
    """Our language model, read by KenLM, behind the two calls that NLTK makes."""

    def __init__(self, path: Path, estimates: dict[tuple[str, ...], float]) -> None:
        self.model, self.estimates = load_kenlm(path), estimates
        self.known: dict[tuple, float] = {}

    def probability(self, source_phrase: tuple[str, ...]) -> float:
        return self.estimates[source_phrase]

    def probability_change(self, hypothesis, phrase: tuple[str, ...]) -> float:
        context = tuple(hypothesis.translation_so_far()[1 - self.model.order :])
        if (context, phrase) not in self.known:
            opens = len(context) < self.model.order - 1
            before, after = (
                self.model.score(" ".join(words), bos=opens, eos=False)
                for words in (context, context + phrase)
            )
            self.known[context, phrase] = (after - before) * math.log(10)
        return self.known[context, phrase]


def peer_decoder(
    ours: PhraseTranslator, sentences: list[list[str]], stack: int, options: int, arpa: Path
):
    """A decoder for these sentences, with at most `options` for a phrase. NLTK has no turns."""
    text = Sentences.from_text(sentences)
    offered = gather_options(text, ours.table, ours.lm, ours.lm_numbers, ours.weights)
    tokens = [token for sentence in sentences for token in sentence]
    words = ours.table.target_vocabulary.words + offered.copied
    table, estimates = PhraseTable(), {}
    for start, spans in enumerate(offered.spans):
        for width, (low, high) in enumerate(spans, 1):
            source, records = (
                tuple(tokens[start : start + width]),
                offered.records[low:high][:options],
            )
            if len(records) and source not in table:
                estimates[source] = float(records["estimate"].max() - records["score"].max())
                for record in records:
                    target = tuple(words[word] for word in record["words"][: record["length"]])
                    table.add(source, target, float(record["score"]))
    decoder = StackDecoder(table, PeerLanguageModel(arpa, estimates))
    decoder.stack_size, decoder.distortion_factor = stack, 0.5
    return decoder
