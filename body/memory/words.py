"""Text as index terms: any script, identifiers and paths. A term is a 64-bit hash."""

import re
import unicodedata
from array import array
from collections.abc import Iterator
from hashlib import blake2b
from itertools import groupby, pairwise

import Stemmer

ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
UNSPACED = re.compile(
    "([\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]+)"
)
HUMPS = re.compile(r"^[0-9a-f]{7,}$|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")  # a hash has none
CLITICS = re.compile(r"(?i)(?<=\w)['\u2019](s|m|d|t|re|ve|ll)\b")
ENGLISH, RUSSIAN = Stemmer.Stemmer("english", 0), Stemmer.Stemmer("russian", 0)
# What a stemmer cannot know.
IRREGULAR = """went:go gone:go made:make took:take taken:take got:get bought:buy brought:bring
met:meet ran:run saw:see seen:see gave:give given:give found:find felt:feel told:tell said:say
wrote:write written:write won:win lost:lose began:begin begun:begin broke:break broken:break
built:build chose:choose chosen:choose came:come ate:eat eaten:eat drew:draw drove:drive flew:fly
grew:grow heard:hear kept:keep knew:know known:know paid:pay sent:send sold:sell spent:spend
spoke:speak taught:teach thought:think threw:throw children:child women:woman men:man"""
BASES: dict[str, str] = dict(re.findall(r"(\w+):(\w+)", IRREGULAR))
MAX_CACHED, MAX_CHUNK = 300_000, 60
# Left out of a question, unless it has no other words.
FILLER = """a an the and or but if of to in on at by for with from as into about is are was were be
been being am do does did has have had will would can could should may might it its this that these
those i me my we our you your he him his she her they them their what which who whom whose when
where why how there not no so than then any some kind type"""


def plain_words(chunk: str) -> list[str]:
    if chunk.isascii():
        return re.findall(r"[A-Za-z0-9]+", chunk)
    folded = unicodedata.normalize("NFC", ACCENTS.sub("", unicodedata.normalize("NFKD", chunk)))
    runs = groupby(folded, lambda letter: unicodedata.category(letter)[0] in "LNM")
    return [part for wordy, run in runs if wordy for part in UNSPACED.split("".join(run)) if part]


def split(chunk: str) -> Iterator[str]:
    """The terms of a piece of text with no white space in it."""
    words = plain_words(CLITICS.sub("", chunk))
    for word in words:
        if UNSPACED.match(word):  # no dictionary is needed to match single letters and pairs
            yield from word
            yield from map("".join, pairwise(word))
            continue
        humps = HUMPS.findall(word) if word.isascii() and len(word) < 40 else []
        for part in map(str.casefold, [word, *humps] if len(humps) > 1 else [word]):
            stemmer = RUSSIAN if "\u0430" <= part[0] <= "\u044f" else ENGLISH
            yield stemmer.stemWord(BASES.get(part, part))
    if 1 < len(words) < 12 and chunk.isascii():  # a path or an identifier also counts as a whole
        yield ENGLISH.stemWord("".join(words).lower())


class Cache(dict[str, bytes]):
    def __missing__(self, chunk: str) -> bytes:
        packed = b"".join(blake2b(term.encode(), digest_size=8).digest() for term in split(chunk))
        if len(chunk) <= MAX_CHUNK:
            if len(self) > MAX_CACHED:
                self.clear()
            self[chunk] = packed
        return packed


CACHE = Cache()


def packed(text: str) -> bytes:
    """Eight bytes for each term. Most words are seen again, so this is mostly a look-up."""
    return b"".join(map(CACHE.__getitem__, text.split()))


def terms(text: str) -> list[int]:
    return array("q", packed(text)).tolist()


FILLERS = set(terms(FILLER))


def telling(text: str) -> list[int]:
    """A question's terms, each once."""
    every = list(dict.fromkeys(terms(text)))
    return [term for term in every if term not in FILLERS] or every
