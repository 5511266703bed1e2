"""Short labels for fits. The table of settings has all that they leave out."""

import re
from collections import Counter
from dataclasses import replace

from shrinkzoo.analysis.comparison.assessment import Assessment

_LONGEST = 30


def with_short_labels(items: list[Assessment]) -> list[Assessment]:
    """A long label loses its options in parentheses, and is numbered if it is then not alone."""
    short = {item.label: _without_options(item.label) for item in items}
    counts = Counter(short.values())
    for number, (label, cut) in enumerate(short.items(), start=1):
        if counts[cut] > 1 and cut != label:
            short[label] = f"{cut} #{number}"
    if len(set(short.values())) < len(short):
        return items
    return [
        replace(item, label=short[item.label], reference=item.reference and short[item.reference])
        for item in items
    ]


def _without_options(label: str) -> str:
    if len(label) <= _LONGEST:
        return label
    return re.sub(r"\((?:[^()]|\([^()]*\))*\)", "", label).strip() or label
