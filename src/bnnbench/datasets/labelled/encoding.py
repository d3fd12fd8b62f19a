"""From pixels or words to what a network is given."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from bnnbench.core.benchmarks import VOCABULARY_SIZE

PADDING, UNKNOWN = 0, 1
_RESERVED = ["", "?"]  # how those two are shown
_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)?")


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("<br />", " "))


def fit_vocabulary(texts: Iterable[str]) -> list[str]:
    """Return the commonest words. A word's place in the list is its token."""
    counts = Counter(word for text in texts for word in _words(text))
    return [*_RESERVED, *sorted(counts, key=lambda word: (-counts[word], word))][:VOCABULARY_SIZE]


def to_tokens(texts: Sequence[str] | np.ndarray, vocabulary: list[str], length: int) -> np.ndarray:
    """Encode each text's last `length` words, where a review has its verdict, padded in front."""
    tokens = {word: token for token, word in enumerate(vocabulary)}
    rows = np.full((len(texts), length), PADDING, np.int32)
    for row, text in zip(rows, texts, strict=True):
        words = _words(text)[-length:]
        row[length - len(words) :] = [tokens.get(word, UNKNOWN) for word in words]
    return rows


def to_text(tokens: np.ndarray, vocabulary: list[str]) -> str:
    """Return the words of one row of tokens, without its padding."""
    return " ".join(vocabulary[token] for token in tokens if token != PADDING)


def network_inputs(stored: np.ndarray) -> np.ndarray:
    """Flatten each input to a row. Pixels are scaled to [0, 1], and tokens stay as they are."""
    rows = stored.reshape(len(stored), -1)
    return rows if rows.dtype == np.int32 else np.divide(rows, 255, dtype=np.float32)
