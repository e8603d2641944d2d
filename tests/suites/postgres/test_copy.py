import psycopg
import pytest

pytestmark = pytest.mark.stoa_only

CLEAN = 'id,note\n1,é\n2,"a,""b""\nc"\n3,\n4,""\n'


@pytest.fixture
def connection(stoa, table):
    with stoa.connect() as connection:
        connection.execute(f"CREATE TABLE {table} (id INT, note TEXT)")
        yield connection


def load(connection, table, data, options="(FORMAT csv, HEADER)"):
    with connection.cursor().copy(f"COPY {table} FROM STDIN {options}") as copy:
        copy.write(data)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (CLEAN.encode(), ""),
        (CLEAN.encode("utf-8-sig"), ""),
        (CLEAN.encode("utf-16"), ""),
        (CLEAN.encode("cp1252"), ", ENCODING 'WIN1252'"),
        (CLEAN.replace("\n", "\r\n").replace("\r\nc", "\nc").encode(), ""),
        (CLEAN.rstrip().encode(), ""),
        (f"{CLEAN}\n\n".encode(), ""),
        (f"{CLEAN}\\.\n".encode(), ""),
    ],
    ids=["clean", "mark", "utf16", "windows", "crlf", "no_break", "blank_lines", "end_mark"],
)
def test_a_file_as_people_save_it_gives_the_same_rows(connection, table, data, options):
    load(connection, table, data, f"(FORMAT csv, HEADER match{options})")
    rows = connection.execute(f"SELECT * FROM {table} ORDER BY id").fetchall()
    assert rows == [(1, "é"), (2, 'a,"b"\nc'), (3, None), (4, "")]


@pytest.mark.parametrize(
    ("last", "state", "words"),
    [
        (b"x,a", "22P02", "line 20002 of the data, column id: cannot read 'x' as INT"),
        (b"1,a,b", "22P04", "line 20002 of the data: the row has more values than the 2"),
        (b"1", "22P04", "the row has 1 of 2 values"),
        (b'1,"a', "22P04", "a quote is not closed"),
        (b"1,\xe9", "22021", "not UTF-8"),
        (b"\\.\n1,a", "22P04", "there is more after the mark"),
        (b"1,a\r2,b\n", "22P04", "a carriage return alone"),
    ],
    ids=["value", "more", "fewer", "quote", "bytes", "end", "return"],
)
def test_a_bad_line_is_named_and_nothing_is_added(connection, table, last, state, words):
    with pytest.raises(psycopg.Error, match=words) as caught:
        load(connection, table, b"id,note\n" + b"1,a\n" * 20_000 + last)
    assert caught.value.sqlstate == state
    assert connection.execute(f"SELECT count(*) FROM {table}").fetchone() == (0,)


def test_a_copy_that_is_given_up_or_cut_off_adds_nothing(stoa, connection, table):
    def give_up():
        with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            copy.write(b"1\ta\n" * 100_000)
            raise KeyError

    with pytest.raises(KeyError):
        give_up()
    other = stoa.connect()
    other.pgconn.exec_(f"COPY {table} FROM STDIN".encode())
    other.pgconn.put_copy_data(b"1\ta\n" * 10_000)
    other.pgconn.flush()
    other.pgconn.finish()
    load(connection, f"{table} (note)", b"\\x41\\101\\n\n", "")
    assert connection.execute(f"SELECT * FROM {table}").fetchall() == [(None, "AA\n")]


def test_the_servers_files_are_out_of_reach(connection, table):
    for ending in ["TO '/tmp/x'", "FROM '/etc/passwd'", "TO PROGRAM 'true'"]:
        with pytest.raises(psycopg.errors.FeatureNotSupported):
            connection.execute(f"COPY {table} {ending}")


@pytest.mark.parametrize("written", [r"\1", r"\001", r"\x01", r"\u0001"])
def test_a_delimiter_may_be_written_as_a_number(connection, table, written):
    load(connection, table, b"1\x01a\n", f"(FORMAT csv, DELIMITER E'{written}')")
    assert connection.execute(f"SELECT * FROM {table}").fetchall() == [(1, "a")]


def test_bytes_that_are_not_in_the_named_encoding_are_refused(connection, table):
    with pytest.raises(psycopg.errors.CharacterNotInRepertoire, match="line 2 of the data"):
        load(connection, table, b"1,a\n2,\x81 \n", "(FORMAT csv, ENCODING 'sjis')")
