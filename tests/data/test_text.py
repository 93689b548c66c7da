"""Delimited text as people save it, and the faults that it can have."""

import bz2
import csv
import gzip
import io
import lzma

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrec_jax as gr
from graphrec_jax.data.read.files import File
from tests.data.views import links_of, ratings_of

CLEAN = "user,item,rating\n1,10,3.5\n2,10,4\n2,11,0\n"
BODY = CLEAN.partition("\n")[2]
EXPECTED = [(1, 10, 3.5), (2, 10, 4), (2, 11, 0)]

SAME = {
    "clean": CLEAN,
    "no header": BODY,
    "no last line end": CLEAN.rstrip(),
    "windows": CLEAN.replace("\n", "\r\n") + "\x1a",
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "double colons": BODY.replace(",", "::"),
    "spaces": BODY.replace(",", " "),
    "aligned": "user  item  rating\n   1    10     3.5 \n   2\t10  4\n   2    11     0\n",
    "spaces and decimal commas": "1 10 3,5\n2 10 4,0\n2 11 0,0\n",
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons, no header": "1;10;3,5\n2;10;4,0\n2;11;0,0\n",
    "quoted decimal comma": CLEAN.replace("3.5", '"3,5"'),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "quoted": '"user","item","rating"\n"1","10","3.5"\n"2","10","4"\n"2","11","0"\n',
    "spaces around quotes": 'user, item, rating\n1, "10" , 3.5\n "2", "10", 4\n2, 11, 0\n',
    "aligned quotes": CLEAN.replace(",10", ',   "10"'),
    "stray spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n\nuser,item,rating\n\n1,10,3.5\n,,\n2,10,4\n  \n2,11,0\n\n\n",
    "title": "Ratings of March\nExported by,ann\n\n" + CLEAN,
    "padded title": "Ratings,,\n,,\n" + CLEAN,
    "title, no header": "Ratings of March, all shops\n" + BODY,
    "title and unknown header": "Bewertungen\nKunde,Ware,Note\n" + BODY,
    "comments": "# made by a tool\n# user item rating\n1 10 3.5\n# half\n2 10 4\n2 11 0\n",
    "case and order": "Rating,Movie ID,USER_ID\n3.5,10,1\n4,10,2\n0,11,2\n",
    "recbole": "user_id:token\titem_id:token\trating:float\n" + BODY.replace(",", "\t"),
    "ids before names": "user name,user id,item,stars\na,1,10,3.5\nb,2,10,4\nb,2,11,0\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": "user,item,rating\n" + BODY.replace("\n", ",\n"),
    "trailing separator on header": "user,item,rating,\n" + BODY,
    "one trailing separator": CLEAN.replace("4\n", "4,\n"),
    "row numbers": ",a,b,c\n0,1,10,3.5\n1,2,10,4\n2,2,11,0\n",
    "unix times": BODY.replace("\n", ",978300760\n"),
    "dates": BODY.replace("\n", ",2024-01-31 10:00\n"),
    "reviews": 'user,item,rating,review\n1,10,3.5,"so, so\n""ok"""\n2,10,4\n2,11,0,a 5" disk\n',
    "joined files": CLEAN.replace("2,11", "user,item,rating\n2,11"),
    "ids as floats": "1.0,10.0,3.5\n2.0,10.0,4.0\n2.0,11.0,0.0\n",
    "savetxt": "".join(" ".join(f"{x:.18e}" for x in row) + "\n" for row in EXPECTED),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_ordinary_files_give_the_clean_result(write, text):
    data = gr.load(write(text))
    assert ratings_of(data) == EXPECTED
    assert not data.dropped


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_encodings(write, encoding):
    path = write("user,item,rating\nJosé,Café €,1\n".encode(encoding))
    assert ratings_of(gr.load(path)) == [("José", "Café €", 1)]


def test_other_encodings_are_named(write):
    path = write("Иван,книга,1\n".encode("cp1251"))
    assert ratings_of(gr.load(path, encoding="cp1251")) == [("Иван", "книга", 1)]
    with pytest.raises(gr.InputError, match="unknown encoding"):
        gr.load(path, encoding="klingon")


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("GZ", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda raw: pa.compress(raw, "zstd", asbytes=True)),
    ],
)
def test_compressed_files_whole_and_truncated(write, suffix, compress):
    packed = compress(CLEAN.encode())
    assert ratings_of(gr.load(write(packed, f"r [1].csv.{suffix}"))) == EXPECTED
    with pytest.raises(gr.InputError, match=rf"(?i)cut.csv.{suffix}.*truncated"):
        gr.load(write(packed[:-9], f"cut.csv.{suffix}"))


LONG = "".join(f"{i},{i},1\n" for i in range(300))
FAULTS = [
    ("", "empty"),
    ("\n \n", "empty"),
    ("user,item,rating\n", "empty"),
    (CLEAN + "3,10,good\n", "line 5: the rating 'good' is not a finite"),
    (CLEAN + "\n\n3,10,NaN\n", "line 7: the rating 'NaN'"),
    (CLEAN + "\n \n# note\n\n3,10,x\n \n", "line 9: the rating 'x'"),
    (CLEAN + "3,10,-inf\n", "line 5: the rating '-inf'"),
    (CLEAN + "3,10,1e60\n", "line 5: the rating '1e60'"),
    (CLEAN + "3,10,\n", "line 5: the rating is missing"),
    (CLEAN + " ,10,1\n", "line 5: the user is missing"),
    ("1,10,good\n" + BODY, "line 1: the rating 'good'"),
    ("1,10\n" + BODY, "line 1: expected 3 fields but found 2"),
    ("ann,a,b,1\nbob,c,1\ncy,d,2\n", "line 1: expected 3 fields but found 4"),
    (CLEAN + "3,10,3,5\n", "line 5: expected 3 fields but found 4"),
    (LONG + "3,,10,3\n", "line 301: expected 3 fields but found 4"),
    ("user,item,rating\n1,10,3,5\n2,10,4,0\n", "line 2: expected 3 fields but found 4"),
    ("user,item,rating,time\n1,10,3,978300760\n2,4,978300760\n", "line 3: expected 4"),
    ('user,item,rating,review\n1,10,3,"a\nb"\n2,10,x,c\n', "line 4: the rating 'x'"),
    ('user,item,rating,review\n1,10,3,"so so\n2,10,4,ok\n', "line 2: a quote is not closed"),
    ('user,item,rating,review\n1,10,3,"so\n2,10,4,"ok"\n', "line 2: a quote is not closed"),
    ('user,item,rating\n1,"a,3\n2,b",4\n', "line 2: .* a quote is not closed"),
    ("1;10;1,250\n2;10;900\n", "line 1: .* a decimal or a thousands mark"),
    (CLEAN + "1.23457E+19,10,1\n", "line 5: .* a spreadsheet has rounded"),
    ('999,1,1\n"1,000",1,1\n', "line 2: .* thousands mark"),
    (CLEAN + "\0", "line 5: a NUL byte"),
    ("1,1,3,2\n1,2,2,5\n", r"\[4\].*1 +1 +3 +2.*--columns USER,ITEM,RATING"),
    ("user,item,price\n1,2,3\n", "cannot tell which column is the rating"),
    ("rating,a,b\n1,2,3\n", "cannot tell which column is the user and item"),
    ("1,2,978300760,5\n", "cannot tell"),
    ("user,item,score,stars\n1,2,3,4\n", "more than one column could be the rating"),
    ("1\n3\n", "too few columns"),
]


@pytest.mark.parametrize(("text", "message"), FAULTS)
def test_faults_name_the_file_the_line_and_the_cause(write, text, message):
    with pytest.raises(gr.InputError, match=rf"(?s)ratings\.csv.*{message}"):
        gr.load(write(text))


@pytest.mark.parametrize("columns", ["2,1,4", "Who, what, how", ("who", 1, "HOW")])
def test_columns_by_name_or_position(write, columns):
    path = write("Export\nwhat,who,rating,how\n10,1,9,3.5\n10,2,9,4\n11,2,9,0\n")
    assert ratings_of(gr.load(path, columns=columns)) == EXPECTED


@pytest.mark.parametrize(
    ("columns", "message"),
    [("1", "expected"), ("0,1,2", "no column '0'"), ("1,1,3", "twice"), ("a,b,c", "no column")],
)
def test_wrong_columns(write, columns, message):
    with pytest.raises(gr.InputError, match=message):
        gr.load(write(CLEAN), columns=columns)


@pytest.mark.parametrize(
    "text",
    [
        "ann,bob\nbob,cy\n",
        "source,target\nann,bob\nbob,cy\n",
        "To;From\nbob;ann\ncy;bob\n",
        "user,friend\nann,bob\nbob,cy\n",
        "user,follower\nbob,ann\ncy,bob\n",
        "user1,user2\nann,bob\nbob,cy\n",
        "user,kumpel\nann,bob\nbob,cy\n",
        "# A graph\n# FromNodeId\tToNodeId\nann\tbob\nbob\tcy\n",
        "ann bob 1\nbob cy 0.5\ncy ann -1\n",
        "ann,bob,2024-01-01\nbob,cy,2024-01-02\n",
        "ann,bob,1,978300760\nbob,cy,1,978300760\ncy,ann,0,978300760\n",
        "weight,trustee,truster\n1,bob,ann\n2,cy,bob\n0,ann,cy\n",
    ],
)
def test_trust_files(write, text):
    data = gr.load(write("ann,x,1\nbob,x,2\n"), trust=write(text, "trust.txt"))
    assert links_of(data) == [("ann", "bob"), ("bob", "cy")]


def test_ids_that_look_like_a_header_are_data(write):
    data = gr.load(write("user1,item1,1\n"), trust=write("user1,user2\nuser3,user4\n", "t.csv"))
    assert links_of(data) == [("user1", "user2"), ("user3", "user4")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("source,target\n", "empty"),
        ("01,02\n", "shares no user id"),
        ("1,1\n2,2\n", "no link is left"),
        (CLEAN, "cannot tell which column is the trustee"),
        ("from,to,vote\n1,2,-1\n", "may be a weight"),
        ("1,2,friend\n2,1,foe\n", "not a weight"),
    ],
)
def test_faulty_trust_files(write, text, message):
    with pytest.raises(gr.InputError, match=f"trust.csv.*{message}"):
        gr.load(write(CLEAN), trust=write(text, "trust.csv"))


def in_memory(text):
    return File("ratings.csv", text.encode)


labels = st.text('ab7 ,;"\t|:é=', max_size=6).map(lambda middle: f"<{middle}>")


@given(
    st.dictionaries(st.tuples(labels, labels), st.integers(-9, 9), min_size=1, max_size=12),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n", "\n \n"]),
)
def test_whatever_csv_writes_comes_back(pairs, separator, quoting, line_end):
    rows = [(user, item, rating) for (user, item), rating in pairs.items()]
    text = io.StringIO()
    for row in [("user", "item", "rating"), *rows]:
        csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="").writerow(row)
        text.write(line_end)
    assert ratings_of(gr.load(in_memory(text.getvalue()))) == rows


pieces = st.sampled_from([*'12a,,;\t "#\n\n', "::", "user", "item", "rating", "1,2,3\n"])


@given(st.lists(pieces, max_size=30).map("".join))
def test_any_text_loads_or_is_refused(text):
    try:
        data = gr.load(in_memory(text))
    except gr.InputError as error:
        message = str(error)
    else:
        message = None
    assert len(data) if message is None else message.startswith("ratings.csv")
