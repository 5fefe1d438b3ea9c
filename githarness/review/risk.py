"""Which changes are worth a model's slower thinking. Decided from the changed lines alone, so it is stable."""

import re
from collections.abc import Sequence
from functools import cache

from githarness.context.languages import is_test_or_example
from githarness.review.listing import Row
from githarness.secrets.paths import is_source_code

# One word proves little; two kinds of danger in the same edit, or one in a sensitive place, seldom coincide.
_DANGERS = (
    r"authenticat|authoriz|permission|passw|csrf|jwt|oauth|tenant|is_?admin|credential",
    r"crypt|hmac|cipher|nonce|verify_?sig|\btls\b|\bssl\b",
    r"mutex|semaphore|atomic|synchronized|\.r?(?:un)?lock\(|\block\b|go func|threading\.",
    r"shell ?= ?true|\beval\(|\bexec\(|os\.system|pickle\.|innerhtml|\bunsafe\b|memcpy|strcpy",
    r"\b(?:delete from|drop table|alter table|insert into|select \S+ from)\b|rollback|rmtree|removeall",
    r"payment|refund|invoice|\bcharge|\bbalance\b|billing",
)
_SENSITIVE_PATH = r"(?:^|[/_.-])(?:auth[nz]?|security|crypto|payments?|billing|migrations?)(?:[/_.-]|$)"


def is_risky(path: str, rows: Sequence[Row]) -> bool:
    if is_test_or_example(path) or not (is_source_code(path) or path.endswith(".sql")):
        return False
    changed = "\n".join(row.text for row in rows if row.mark != " ").lower()
    signs = sum(bool(danger.search(changed)) for danger in _dangers())
    return signs >= 2 or (signs == 1 and bool(re.search(_SENSITIVE_PATH, path.lower())))


@cache
def _dangers() -> list[re.Pattern[str]]:
    return [re.compile(danger) for danger in _DANGERS]
