"""Which encoding a file may be read in without asking: Unicode, or plainly Windows-1252."""

import re
from typing import NamedTuple

WESTERN = "windows-1252"
_SAMPLE_BYTES = 1 << 16
_CANDIDATES = (
    "utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp1250 cp1251 cp1252 cp1253 cp1254 "
    "cp1255 cp1256 cp1257 cp874 koi8-r cp932 euc-jp iso-2022-jp gb18030 big5 cp949 cp850 "
    "iso8859-2 mac-roman"
)
_ACCENTED_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][A-Za-z\x80-\xff]*")
# chardet takes Niccolò for Greek and Muñoz for Czech, so it is not asked about words like these.
_ORDINARY_WORD = re.compile(
    r"""[¿¡«„“‘\xa0]*
        ( [a-záéíóúäöüåç’–—] | \Bß | \xa0(?-i:[A-Z])
        | ñ[aeiouáéíóú] | ão | õe | [aeiou][ëïî]      # Muñoz, São, Simões, Zoë
        | ([àìòù]|(?<![aeiuk])è|ès|è[a-z]es?)\b       # città, Hélène
        | [æø]+[b-df-hj-np-två]                       # Søren
        )*
        [»”“…®™\xa0]*
    | [€£§°½¼¾×±•©\xa0]+ | nº | m[²³] | µ[a-z] | °[cf]""",
    re.VERBOSE | re.IGNORECASE,
)
# Some word must be more than accents in a row, since да would read as äà.
_LATIN = re.compile(r"[a-z]|^\W*([àéèåø½¼¾]|[äöüßæøå]{2,})?\W*$", re.IGNORECASE)
# How some Turkish, Hungarian, Polish and DOS letters would read, which chardet lets pass.
_RARE = re.compile("[ðþýÐÞÝ‚ƒ¤\ufffd]|õ(?!e)|ñ(?![aeiouáéíóú])|[a-z]¢")
# On short lists of names, a Western reading may score this far below a wrong one.
_NEARLY_BEST = 0.6


class Guess(NamedTuple):
    encoding: str
    is_trusted: bool


def accented_words(data: bytes) -> list[bytes]:
    return list(dict.fromkeys(_ACCENTED_WORD.findall(data)))


def is_ordinary(word: bytes) -> bool:
    return _ORDINARY_WORD.fullmatch(_as_western(word)) is not None


def guess_from_words(words: list[bytes]) -> Guess:
    """Other encodings are too often wrong for names and codes, so they are only suggested."""
    if all(map(is_ordinary, words)) and (not words or any(map(_is_latin, words))):
        return Guess(WESTERN, is_trusted=True)
    sample = b" %b " % b" ".join(words)[:_SAMPLE_BYTES]
    scores = _scores(sample)
    best, text = next(iter(scores)), _as_western(sample)
    western = max((s for e, s in scores.items() if sample.decode(e, "replace") == text), default=0)
    rare = sum(bool(_RARE.search(_as_western(word))) for word in words)
    if western and western >= _NEARLY_BEST * scores[best] and rare * 10 <= len(words):
        return Guess(WESTERN, is_trusted=True)
    return Guess(best, is_trusted=False)


def guess_from_start(data: bytes) -> Guess:
    """For encodings that do not write ASCII's letters as ASCII does."""
    best = next(iter(_scores(data[:_SAMPLE_BYTES])))
    return Guess(best, is_trusted=best.startswith("utf"))


def _is_latin(word: bytes) -> bool:
    return _LATIN.search(_as_western(word)) is not None


def _scores(sample: bytes) -> dict[str, float]:
    import chardet

    found = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_CANDIDATES.split())
    return {(each["encoding"] or WESTERN).lower(): each["confidence"] for each in found}


def _as_western(data: bytes) -> str:
    return data.decode(WESTERN, "replace")
