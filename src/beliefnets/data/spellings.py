"""One value that was typed in several ways, such as Yes, yes and YES."""

__all__ = ["unify"]

import re
import unicodedata
from collections import Counter, defaultdict

# In a value of fewer letters the case may be the point, as in the genotypes AA, Aa and aa.
_WORD, _RARE = 3, 0.1
_ANSWERS = {"m", "f", "y", "n", "t", "yes", "no", "ok"}


def unify(cells: list[str]) -> dict[str, str]:
    """Gives every cell, in place, the commonest spelling of its value. Returns what each other spelling became."""
    counts, alike = Counter(filter(None, cells)), defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
        alike[re.sub(r"^(-?\d+)\.0+$", r"\1", words)].append(text)
    new = {
        text: usual
        for key, (usual, *others) in alike.items()
        for text in others
        if len(key) >= _WORD or key.isdigit() or alike.keys() <= _ANSWERS or counts[text] < _RARE * counts[usual]
    }
    cells[:] = map(new.get, cells, cells)
    return new
