"""The kinds of table that can be read, and the usual names of their columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from graphrec_jax.data.ids import Ids
from graphrec_jax.errors import InputError

Columns = str | Sequence[str | int] | None

_ID = "(id|idx|index|no|nr|num|number|key|code)"
_PERSON = "(user|usr|customer|cust|client|reviewer|rater|member|reader|visitor|person|account)"
_THING = (
    "(item|movie|film|product|prod|book|business|anime|song|track|artist|album|game|app|article"
    "|recipe|joke|restaurant|place|venue|hotel|course|video|show|beer|wine|content)"
)
_END = f"(user|node)?({_ID}|name)?"
_USER = (f"user{_ID}|iduser|uid|user", f"{_PERSON}{_ID}|id{_PERSON}", f"{_PERSON}(s|name)?")

# Patterns for a name in the form that `plain_name` gives, from the surest to the least sure.
_NAMES: dict[str, tuple[str, ...]] = {
    "user": _USER,
    "item": (
        f"item{_ID}|iditem|iid|item",
        f"{_THING}{_ID}|id{_THING}|asin|isbn|sku",
        f"{_THING}(s|name|title)?|parentasin",
    ),
    "rating": (
        "ratings?",
        f"({_THING}|user|star|review|overall)rating|rating(value|score)",
        "(review)?(score|stars?)|overall|rate|grade",
    ),
    "time": (
        "unix(review|rating)?time(stamp)?",
        "(review|rating)?(timestamp|time|datetime)|ts|tstamp|(rated|updated)(at|on)",
        "(review|rating)?date(rated)?|created(at|on)?",
    ),
    "count": (
        "(play|click|view|listen|purchase|order|visit|event)?(counts?|cnt)|quantity|qty|frequency"
        "|(n|num)?(play|click|view|listen|purchase|order|visit)s|playtime(forever)?",
    ),
    "truster": (
        f"(trust[eo]r|source|src|from|followers?){_END}|({_PERSON}|node){_ID}?(1|a|from)(id)?|u1"
        f"|(trusted|followed)by{_END}",
        *_USER,
    ),
    "trustee": (
        f"(trust(ees?|ed|s)|target|dst|dest|destination|to|friends?|follow(ee|ed|ing|s)){_END}"
        f"|neighbou?rs?{_END}|({_PERSON}|node){_ID}?(2|b|to)(id)?|u2",
        *_USER,
    ),
    "weight": ("(trust)?(weight|value|score|level|rating)|trust|strength|sign",),
    "factor": (f"(factor|genre|categor(y|ie)|tag|feature|attribute|class|topic)s?({_ID}|name)?",),
    "id": (f"({_PERSON}|{_THING})?{_ID}|{_PERSON}s?|{_THING}s?|ids|uid|iid|asin|isbn|sku",),
    "several": (
        "(friend|follower|followee|following|follow|neighbou?r|trustee|trust)(s|ids|s?list)",
        "genres|categories|tags|factors|topics",
    ),
    "other": (
        "helpful(ness)?|review(text)?|comments?|year|price",
        f"(session|order|transaction|invoice|basket){_ID}|(event|action)({_ID}|type|name)?",
    ),
}


def plain_name(name: str) -> str:
    """A header cell without case, punctuation, a unit in brackets or RecBole's type."""
    return re.sub(r":(token|float)(_seq)?\s*$|\s\(.*\)\s*$|[\W_]", "", name.casefold())


def is_usual_name(name: str) -> bool:
    return any(matching(role, [name]) for role in _NAMES)


def matching(role: str, header: Sequence[str], taken: Sequence[int] = ()) -> list[int]:
    """The positions of the columns that are most surely named for a role."""
    names = {i: plain_name(name) for i, name in enumerate(header) if i not in taken}
    for pattern in _NAMES[role]:
        if found := [i for i, name in names.items() if re.fullmatch(pattern, name)]:
            return found
    return []


@dataclass(frozen=True)
class Schema:
    """What a table must hold, and how the user says where it is."""

    what: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    option: str
    is_query: bool = False  # its ids may all be strangers, and it may have no rows
    chosen: tuple[str, ...] = ()  # the user's header names or positions, in the roles' order
    encoding: str | None = None
    known: tuple[Ids, ...] = ()  # for a query, the model's ids in each required role
    is_published: bool = False  # the layout is a named data set's, so nothing is assumed

    @property
    def roles(self) -> tuple[str, ...]:
        return self.required + self.optional

    @property
    def usage(self) -> str:
        return f"{self.option} {','.join(self.required).upper()}"

    def given(self, columns: Columns = None, encoding: str | None = None) -> Schema:
        """This schema with the user's reading options."""
        listed = columns.split(",") if isinstance(columns, str) else columns
        chosen = () if listed is None else tuple(str(column).strip() for column in listed)
        if listed is not None and not min(2, len(self.required)) <= len(chosen) <= len(self.roles):
            raise InputError(f"expected {self.usage}, not {','.join(chosen)!r}")
        return replace(self, chosen=chosen, encoding=encoding)

    def is_named_by(self, row: Sequence[str]) -> bool:
        """Whether a row holds the names that the user chose, or the usual ones."""
        if names := {plain_name(name) for name in self.chosen if not name.isdecimal()}:
            return names <= set(map(plain_name, row))
        taken: list[int] = []
        for role in self.required:
            taken += matching(role, row, taken)[:1]
        return len(taken) == len(self.required)


RATINGS = Schema("ratings", ("user", "item", "rating"), ("time",), "--columns")
CHOICES = Schema("ratings", ("user", "item"), ("count", "time"), "--columns")
LINKS = Schema("links", ("truster", "trustee"), ("weight", "time"), "--trust-columns")
FACTORS = Schema("factors", ("item", "factor"), (), "--factor-columns")
PAIRS = Schema("pairs", ("user", "item"), ("rating", "time"), "--columns", is_query=True)
IDS = Schema("ids", ("id",), (), "", is_query=True)
