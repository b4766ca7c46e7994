"""The encoding of a text file that is not UTF-8."""

import re
from codecs import getincrementaldecoder, lookup

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.words import listed
from fitwell.table.files.options import option
from fitwell.table.files.raw import Raw

NOT_A_TABLE = "Give a CSV, Parquet, Excel, SAS, Stata or SPSS file."
NOT_TEXT = f"The file is not text, nor a table in a known format. {NOT_A_TABLE}"

# A table has few accents to judge by, so many encodings score alike. Windows-1252 is by far the commonest of them, and
# is taken if it has this share of the best score.
_MIN_SHARE_FOR_WINDOWS = 0.75
_MIN_SHARE_FOR_DOUBT = 0.9  # of the chosen encoding's score, in another that gives other letters
_SAMPLE_BYTES = 200_000  # as many as chardet examines


def find_encoding(raw: Raw, trained: str | None) -> tuple[str | None, tuple[Finding, ...]]:
    """The encoding, unless it is UTF-8. Where the bytes do not prove one, it is that of the `trained` file."""
    start = 0
    if b"\0" not in raw[:4096]:
        if (fault := _first_fault(raw)) is None:
            return None, ()
        if len(re.findall(rb"[\xc2-\xf4][\x80-\xbf]", raw[max(0, fault - (1 << 20)) : fault])) > 3:
            return "utf-8", ()  # damaged, which decoding will report; another encoding would garble the rest
        if trained and not lookup(trained).name.startswith("utf"):
            return trained, (_found(f"{trained}, as the training file was", []),)
        start = raw.rfind(b"\n", 0, max(0, fault - 4096)) + 1
    return _guess(raw[start : start + _SAMPLE_BYTES])


def _guess(sample: bytes) -> tuple[str, tuple[Finding, ...]]:
    import chardet

    guesses = chardet.detect_all(sample, ignore_threshold=True, prefer_superset=True)
    scores = {guess["encoding"]: guess["confidence"] for guess in reversed(guesses) if guess["encoding"]}
    if not (chosen := guesses[0]["encoding"]):
        raise FitwellError(NOT_TEXT)
    if scores.get("Windows-1252", 0) >= _MIN_SHARE_FOR_WINDOWS * scores[chosen]:
        chosen = "Windows-1252"
    text = sample.decode(chosen, "replace")
    rivals = (name for name, score in scores.items() if score >= _MIN_SHARE_FOR_DOUBT * scores[chosen])
    is_doubtful = any(sample.decode(name, "replace") != text for name in rivals)
    letters = sorted(letter for letter in set(text) if not letter.isascii()) if is_doubtful else []
    return chosen, (_found(chosen, letters),)


def _found(how: str, doubtful_letters: list[str]) -> Finding:
    message = f"The file is not UTF-8, and was read as {how}."
    if doubtful_letters:
        message += f" That is a guess, by which it holds {listed(doubtful_letters)}."
    remedy = f"If letters look wrong, give {option('encoding', 'NAME')}."
    return Finding("encoding", "warning" if doubtful_letters else "info", message, remedy)


def _first_fault(raw: Raw) -> int | None:
    """About where the bytes stop being UTF-8. They are decoded in pieces, so that no copy is held."""
    decoder = getincrementaldecoder("utf-8")()
    size = 1 << 16
    for at in range(0, len(raw), size):
        try:
            decoder.decode(raw[at : at + size], final=at + size >= len(raw))
        except UnicodeDecodeError as error:
            return at + error.start
    return None
