"""The encoding of a text file that is not UTF-8."""

import re
from codecs import getincrementaldecoder, lookup

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding, Option
from fitwell.core.words import listed

# The remedy for any file that cannot be read as one.
NOT_A_TABLE = "Give a CSV, Parquet, Excel, SAS, Stata or SPSS file."
NOT_TEXT = f"The file is not text, nor a table in a known format. {NOT_A_TABLE}"  # the message for binary content

_USUAL = "Windows-1252"  # what Excel on Western Windows saves, and so the likeliest
# Those that programs save tables in. chardet knows scores of others, one of which fits any few accents by chance.
_CANDIDATES = (
    *(f"cp{page}" for page in (*range(1250, 1259), 850, 874, 932, 949)),
    *("big5", "euc-jp", "gb18030", "iso8859-2", "koi8-r", "mac-roman", "utf-16", "utf-16-be", "utf-16-le", "utf-32"),
)
_MIN_SHARE_FOR_USUAL = 0.4  # of the best score, since that encoding is by far the commonest
_MIN_SHARE_FOR_RIVAL = 0.9  # of the chosen encoding's score, at which another that gives other letters casts doubt
_MIN_SURE_SCORE = 0.1  # for an unusual encoding; a word or two scores less, and a handful more
_SAMPLE_BYTES = 200_000  # as many as chardet examines


def find_encoding(raw: bytes, trained: str | None) -> tuple[str | None, tuple[Finding, ...]]:
    """The encoding, unless it is UTF-8. Where the bytes do not prove one, it is that of the `trained` file."""
    if b"\0" in raw[:4096]:
        return _guess(raw[:_SAMPLE_BYTES])  # UTF-16, if it is text at all
    if (fault := _first_fault(raw)) is None:
        return None, ()
    if len(re.findall(rb"[\xc2-\xf4][\x80-\xbf]", raw[max(0, fault - (1 << 20)) : fault])) > 3:
        return "utf-8", ()  # damaged, which decoding will report; another encoding would garble the rest
    if trained and not lookup(trained).name.startswith("utf"):
        return trained, (_found(f"{trained}, as the training file was", []),)
    # Each word with an accent is judged once. Digits, and repeats of one word, would drown the evidence.
    start = max(raw.rfind(b"\n", 0, fault) + 1, fault - 4096)
    words = re.findall(rb"[@-~\x80-\xff]+", raw[start : start + _SAMPLE_BYTES])
    return _guess(b" ".join(sorted({word for word in words if not word.isascii()})))


def _guess(sample: bytes) -> tuple[str, tuple[Finding, ...]]:
    import chardet

    guesses = chardet.detect_all(sample, ignore_threshold=True, prefer_superset=True, include_encodings=_CANDIDATES)
    scores = {guess["encoding"]: guess["confidence"] for guess in reversed(guesses) if guess["encoding"]}
    if not (best := guesses[0]["encoding"]):
        raise FitwellError(NOT_TEXT)
    chosen = _USUAL if scores.get(_USUAL, 0) >= _MIN_SHARE_FOR_USUAL * scores[best] else best
    text = sample.decode(chosen, "replace")
    rivals = (name for name, score in scores.items() if score >= _MIN_SHARE_FOR_RIVAL * scores[chosen])
    is_weak = chosen != _USUAL and scores[chosen] < _MIN_SURE_SCORE
    is_doubtful = is_weak or any(sample.decode(name, "replace") != text for name in rivals)
    letters = sorted(letter for letter in set(text) if not letter.isascii()) if is_doubtful else []
    return chosen, (_found(chosen, letters),)


def _found(how: str, doubtful_letters: list[str]) -> Finding:
    message = f"The file is not UTF-8, and was read as {how}."
    if doubtful_letters:
        message += f" That is a guess, by which it holds {listed(doubtful_letters)}."
    remedy = "If letters look wrong, give `--encoding NAME`."
    return Finding(
        "encoding", "warning" if doubtful_letters else "info", message, remedy, options=(Option("encoding"),)
    )


def _first_fault(raw: bytes) -> int | None:
    """About where the bytes stop being UTF-8. They are decoded in pieces, so that no copy is held."""
    decoder = getincrementaldecoder("utf-8")()
    size = 1 << 16
    for at in range(0, len(raw), size):
        try:
            decoder.decode(raw[at : at + size], final=at + size >= len(raw))
        except UnicodeDecodeError as error:
            return at + error.start
    return None
