"""English spelling that a lower-case corpus cannot teach."""

import re

ARTICLES = ("the", "a", "an", "this", "that", "no", "any", "our", "its", "their")

_ALWAYS = frozenset({"i", "mr", "mrs", "ms", "dr", "mr.", "mrs.", "ms.", "dr."})
_PROPER = """
    monday tuesday wednesday thursday friday saturday sunday christmas easter january february
    april june july august september october november december
    europe european africa african america american asia asian australia australian atlantic
    pacific mediterranean baltic balkans arab christian jewish muslim islam
    albania albanian austria austrian belarus belgium belgian britain british bulgaria bulgarian
    croatia croatian cyprus cypriot czech denmark danish england english estonia estonian finland
    finnish france french germany german greece greek hungary hungarian iceland ireland irish italy
    italian latvia latvian lithuania lithuanian luxembourg malta netherlands dutch norway norwegian
    poland polish portugal portuguese romania romanian russia russian scotland scottish serbia
    serbian slovakia slovak slovenia slovenian spain spanish sweden swedish switzerland swiss
    turkey turkish ukraine ukrainian wales welsh yugoslavia
    algeria argentina brazil brazilian canada canadian china chinese cuba egypt egyptian india
    indian indonesia iran iranian iraq iraqi israel israeli japan japanese korea korean libya
    mexico mexican morocco moroccan palestine palestinian syria syrian tunisia
    athens brussels cologne copenhagen geneva lisbon milan moscow munich prague rome strasbourg
    vienna warsaw
"""
_TITLES = (
    r"european (?:union|parliament|commission|council|community|central bank)"
    r"|united (?:states|kingdom|nations)|(?:mr|madam) president"
    r"|(?<=\d )(?:march|may)|(?:march|may)(?= \d)"
)
_PROPER_NAME = re.compile(rf"(?<!\S)(?:{_TITLES}|(?:{'|'.join(_PROPER.split())})s?)(?!\S)", re.I)
_CLITIC = re.compile(r"(?<=\w) ?' (?=(?:s|t|d|m|ll|re|ve)\b)")


def capitalize(words: list[str], proper_names: bool) -> list[str]:
    """The words with I and Mr mended, and if asked the commonest dates, places and peoples."""
    line = " ".join(word.title() if word in _ALWAYS else word for word in words)
    if proper_names:
        line = _PROPER_NAME.sub(lambda name: name[0].title(), line)
    return line.split(" ")


def join_clitics(tokens: list[str]) -> list[str]:
    """`it ' s` as `it 's`, which is the form that the Moses rules join."""
    return _CLITIC.sub(" '", " ".join(tokens)).split(" ")
