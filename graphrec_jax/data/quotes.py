"""Quotes that are not written as CSV's standard has them, which both parsers would drop or move."""

import re

import numpy as np

# What stands between a field's quotes, when its own quotes are doubled or follow a backslash.
_DOUBLED = rb'(?:[^"]++|"")*+'
_ESCAPED = rb'(?:[^"\\]++|\\.|"")*+'
_ESCAPE = re.compile(rb'\\(["\\\n])')


def without_escapes(data: bytes, delimiter: str) -> bytes:
    r"""`"a\"b"`, as Spark, MySQL and R write it, as `"a""b"`.

    A backslash is an escape only if that accounts for more of the file's quotes: `"C:\"` is whole.
    """
    if b"\\" not in data or b'\\"' not in data:  # the first search is many times faster
        return data
    end = rb"(?= *+(?![^%b\n]))" % re.escape(delimiter.encode()) if delimiter != " " else rb"(?!\S)"
    doubled, escaped = (_field(delimiter, inside, end) for inside in (_DOUBLED, _ESCAPED))
    stray = doubled.sub(b"", data).count(b'"')
    if not stray or escaped.sub(b"", data).count(b'"') >= stray:
        return data

    def unescape(field: re.Match[bytes]) -> bytes:
        return _ESCAPE.sub(lambda escape: escape[1].replace(b'"', b'""'), field[0])

    return escaped.sub(unescape, data)


def with_own_quotes(data: bytes, delimiter: str) -> bytes:
    """Quote each field that goes on after its closing quote, so that `"Heroes" live` stays so."""
    if b'"' not in data:
        return data
    text = np.frombuffer(data, np.uint8)
    closing = np.flatnonzero(text == ord('"'))[1::2]
    following = text.take(closing + 1, mode="clip").tobytes()
    if not following.translate(None, f'{delimiter}\n"'.encode()):
        return data

    def requote(field: re.Match[bytes]) -> bytes:
        # Over several lines it is a quote left open, which the parsers report.
        if not field[1].strip() or b"\n" in field[0]:
            return field[0]
        return b'"' + field[0].strip().replace(b'"', b'""') + b'"'

    rest = rb"([^%b\n]*)" % re.escape(delimiter.encode())
    return _field(delimiter, _DOUBLED, rest).sub(requote, data)


def _field(delimiter: str, inside: bytes, after: bytes) -> re.Pattern[bytes]:
    start = rb"(?<![^%b\n])" % re.escape(delimiter.encode()) + (b"" if delimiter == " " else b" *+")
    return re.compile(start + b'"' + inside + b'"' + after, re.DOTALL)
