"""Names, files and frames to a `Dataset`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from graphrec_jax.data import cleaning, named
from graphrec_jax.data.dataset import TEST, TRAIN, VALID, Dataset
from graphrec_jax.data.ids import Ids
from graphrec_jax.data.read.factors import Tags, to_tags
from graphrec_jax.data.read.formats import read_table
from graphrec_jax.data.read.layouts import read_contents
from graphrec_jax.data.read.limits import within_memory
from graphrec_jax.data.read.links import read_links
from graphrec_jax.data.read.ratings import Rules, check_scale, to_ratings
from graphrec_jax.data.read.rows import Edges
from graphrec_jax.data.read.rows import read_ids as read_ids
from graphrec_jax.data.read.rows import read_pairs as read_pairs
from graphrec_jax.data.read.schemas import FACTORS, LINKS, RATINGS, Columns, Schema
from graphrec_jax.data.synthetic import demo
from graphrec_jax.errors import InputError


@within_memory()
def load(
    source: Any,
    *,
    trust: Any = None,
    factors: Any = None,
    valid: Any = None,
    test: Any = None,
    columns: Columns = None,
    trust_columns: Columns = None,
    factor_columns: Columns = None,
    mutual: bool = False,
    encoding: str | None = None,
    missing: Any = None,
    scale: str | Sequence[float] | None = None,
) -> Dataset:
    """Read and clean ratings, with any links, item factors and held-out sets.

    Args:
        source: A data set's name, a file, a folder, an archive, a frame, a sparse matrix or a
            `Dataset`.
        trust: A file, frame or graph of truster, trustee and perhaps weight and time. It
            replaces the source's.
        factors: A file or frame of item and factor. It replaces the source's.
        valid: Validation ratings; `source` is then the training set.
        test: Test ratings; `source` is then the training set.
        columns: The user, item, rating and perhaps time, as header names or positions from 1.
        trust_columns: The same for the truster, trustee and perhaps weight.
        factor_columns: The same for the item and factor.
        mutual: Make every link run both ways.
        encoding: Of text that is neither UTF-8 nor marked as UTF-16 or UTF-32.
        missing: One value or several that mean "not rated". Their rows are dropped.
        scale: The lowest and highest rating. Any between them is taken, and others are refused.

    Raises:
        InputError: With the file, the line and the cause.
    """
    schema, rules = RATINGS.given(columns, encoding), Rules.given(missing, scale)
    is_named = isinstance(source, str) and source.lower() in named.NAMES
    data, own_links, own_factors = _open(source, replace(schema, is_published=is_named), rules)
    for part, held_out in ((VALID, valid), (TEST, test)):
        if held_out is not None:
            ratings = _read_ratings(held_out, schema, rules, data)
            _tell_strangers(ratings, schema, data.users, data.items)
            data = cleaning.add_ratings(data, ratings, part)
    _check_parts(data, valid is not None)

    if (links := own_links if trust is None else trust) is not None:
        schema = LINKS.given(trust_columns, encoding)
        schema = replace(schema, is_published=is_named and trust is None)
        data = _with_links(data, links, schema, mutual)
    elif trust_columns is not None or (mutual and not len(data.truster)):
        raise InputError("--mutual and --trust-columns need a trust file; pass --trust")
    elif mutual:
        data = cleaning.make_mutual(data)

    if (tags := own_factors if factors is None else factors) is not None:
        if not isinstance(tags, Tags):
            schema = FACTORS.given(factor_columns, encoding)
            tags = to_tags(read_table(tags, schema), schema)
        data = cleaning.set_factors(data, tags)
    elif factor_columns is not None:
        raise InputError("--factor-columns needs a factors file; pass --factors")
    return data


@within_memory()
def extend(
    data: Dataset,
    ratings: Any = None,
    trust: Any = None,
    *,
    columns: Columns = None,
    trust_columns: Columns = None,
    mutual: bool = False,
    encoding: str | None = None,
    missing: Any = None,
    scale: str | Sequence[float] | None = None,
) -> Dataset:
    """`data` with more ratings and links, from files or frames.

    Ids keep their indices and new ones follow. New ratings come last and are for training; one for
    a known pair replaces the old, and a link with a weight of 0 or less withdraws the old,
    unless both have times and the old is the later.
    """
    if _has_rows(ratings):
        schema, rules = RATINGS.given(columns, encoding), Rules.given(missing, scale)
        data = cleaning.add_ratings(data, _read_ratings(ratings, schema, rules, data))
    if _has_rows(trust):
        links = read_links(trust, LINKS.given(trust_columns, encoding), data.users)
        data = cleaning.add_links(data, links, mutual)
    return data


def _has_rows(source: Any) -> bool:
    sized = isinstance(source, pd.DataFrame | list | Dataset)
    return source is not None and not (sized and not len(source))


def _read_ratings(source: Any, schema: Schema, rules: Rules, before: Dataset) -> Edges:
    is_checked = isinstance(source, Dataset)
    ratings = to_ratings(read_table(source, schema), RATINGS if is_checked else schema, rules)
    if rules.scale or not (is_checked or before.counted):
        check_scale(ratings, rules, before.rating)
    return ratings


def _open(source: Any, schema: Schema, rules: Rules) -> tuple[Dataset, Any, Any]:
    """The ratings at a source, and the sources of any links and factors that came with them."""
    linked_users_only = False
    if schema.is_published and source.lower() == "demo":
        source = demo()
    elif schema.is_published:
        name = source.lower()
        source, linked_users_only = named.fetch(name), named.PUBLISHED[name].linked_users_only
    elif isinstance(source, str) and not {".", "/"} & set(source) and not os.path.exists(source):
        raise InputError(f"{source!r} is not a file, a folder or one of {', '.join(named.NAMES)}")
    if isinstance(source, Dataset):
        return source if rules == Rules() else _under(rules, source), None, None

    contents = read_contents(source, schema, rules, linked_users_only)
    data = cleaning.count_dropped(cleaning.empty(), **contents.dropped)
    for part, ratings in ((TRAIN, contents.ratings), (TEST, contents.test)):
        if ratings is not None:
            check_scale(ratings, rules, data.rating)
            data = cleaning.add_ratings(data, ratings, part)
    return data, contents.links, contents.factors


def _under(rules: Rules, data: Dataset) -> Dataset:
    ratings = _read_ratings(data, RATINGS, rules, data)
    rows = ratings.table.cells.index.to_numpy() - 1
    kept = replace(data.take(rows), part=None if data.part is None else data.part[rows])
    return cleaning.count_dropped(kept, not_rated=ratings.not_rated)


def _check_parts(data: Dataset, has_validation: bool) -> None:
    if data.part is None:
        return
    if not (data.part == TRAIN).any():
        raise InputError("nothing is left to train on: every training pair is also held out")
    if has_validation and not (data.part == VALID).any():
        raise InputError("nothing is left to validate on: every validation pair is in the test set")


def _with_links(data: Dataset, source: Any, schema: Schema, mutual: bool) -> Dataset:
    links = read_links(source, schema, data.users)
    if all((data.users.lookup(ends.labels) < 0).all() for ends in (links.source, links.target)):
        raise cleaning.no_shared_id(links.table.name, "user", links.source.labels, data.users)
    _tell_strangers(links, schema, data.users, data.users)
    _tell_possible_header(links, data.users)
    _tell_few_raters(links, data.users)
    data = cleaning.add_links(replace(data.take_links(slice(0)), link_time=None), links, mutual)
    if not len(data.truster):
        raise InputError(
            f"{links.table.name}: no link is left: each is from a user to themselves or has a "
            "weight of 0 or less"
        )
    return data


def _tell_few_raters(links: Edges, users: Ids) -> None:
    """Two files may spell or number their users in different ways, and meet only by chance."""
    everyone = links.target.add_to(links.source.add_to(Ids())[0])[0]
    strangers = everyone.labels[users.lookup(everyone.labels) < 0]
    if len(strangers) > len(everyone) / 2:
        unlinked = users.labels[everyone.lookup(users.labels) < 0].append(users.labels[:1])
        links.table.tell(
            f"only {len(everyone) - len(strangers):,} of its {len(everyone):,} users have a "
            f"rating: it has {strangers[:1].tolist()[0]!r}, and the ratings have "
            f"{unlinked[:1].tolist()[0]!r}; check that both files use the same ids"
        )


def _tell_strangers(edges: Edges, schema: Schema, sources: Ids, targets: Ids) -> None:
    """A column with no known id may be the wrong column, or spell its ids in another way."""
    ends = zip(schema.required, (edges.source, edges.target), (sources, targets), strict=False)
    for role, column, ids in ends:
        if (ids.lookup(column.labels) < 0).all():
            edges.table.tell(
                f"no {role} is in the ratings, so each is read as new: it has "
                f"{column.labels[:3].tolist()}, and they have {ids.labels[:3].tolist()}"
            )


def _tell_possible_header(links: Edges, users: Ids) -> None:
    """Among names, a header in unknown words looks like a link between two strangers."""
    ends = links.source, links.target
    first = [end.labels[end.codes[0]] for end in ends]
    words = links.table.is_text and all(isinstance(label, str) for label in first)
    if words and not links.table.header and (users.lookup(first) < 0).all():
        links.table.tell("this row is read as a link; delete it if it is a header", 0)
