"""What should say nothing of a text's label: its length, how it was typed or cleaned, and what was put on it."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from outsample.data.text.tags import tags

_SPACED = re.compile(r" [.,!?](?!\w)")  # as a tokenizer leaves it
_PUNCTUATION = re.compile(r"[^\w\s]")


def by_source(texts: Sequence[str]) -> dict[str, pd.DataFrame]:
    found = {
        "length": pd.DataFrame({"characters": [*map(len, texts)], "words": [len(text.split()) for text in texts]}),
        "typography": pd.DataFrame([*map(_typography, texts)]),
    }
    tokens = tags(texts)
    return found | {"tokens": tokens if tokens.shape[1] else pd.DataFrame({"none": np.zeros(len(texts), bool)})}


def _typography(text: str) -> dict[str, bool]:
    """What a cleaning step leaves behind. Which mark ends a sentence is not among it, since that is meaning."""
    return {
        "all lower case": text.islower(),
        "all upper case": text.isupper(),
        "no punctuation": not _PUNCTUATION.search(text),
        "a space before punctuation": bool(_SPACED.search(text)),
        "a space at the start": text[:1].isspace(),
        "a space at the end": text[-1:].isspace(),
        "double spaces": "  " in text,
        "line breaks": "\n" in text,
        "quotes around it": text[:1] == text[-1:] and text[:1] in ("'", '"'),
    }
