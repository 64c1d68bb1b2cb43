"""Users' names in printed tables and pictures."""

import re

# Python calls these unprintable, but they are ordinary in French, Japanese, Persian and Hindi.
_SPACES_AND_JOINERS = re.compile("[\u00a0\u2000-\u200a\u200c\u200d\u202f\u3000]")


def printable(name: object) -> str:
    """A name on one line: as typed, or quoted with its control characters spelled out."""
    text = str(name)
    return text if _SPACES_AND_JOINERS.sub("", text).isprintable() else repr(text)
