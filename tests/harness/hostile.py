"""Makes SQL statements that are meant to take all the time, memory, stack or disk that there is."""

from collections.abc import Callable, Iterator
from random import Random

FUNCTIONS = """
    repeat lpad rpad replace translate overlay regexp_replace regexp_extract regexp_like levenshtein concat
    concat_ws split_part substr chr encode decode sha256 to_char to_timestamp make_date date_bin date_trunc
    date_diff factorial power round trunc gcd lcm array_repeat array_resize array_concat array_slice flatten
    array_to_string string_to_array array_distinct array_sort generate_series range map named_struct json_get
    sum avg median mode array_agg string_agg approx_percentile_cont percentile_disc arg_max nth_value
""".split()  # noqa: SIM905
EXTREMES = [
    *["0", "-1", "2147483647", "9223372036854775807", "-9223372036854775808", "1e308", "NULL", "n", "pad"],
    *["''", "'%'", "'(a*)*b'", "'%Y%Y%9999999Y'", "'year'", "'\u202e😀'", "repeat('ab', 3000000)"],
    *["[1, 2]", "[[n], NULL]", "INTERVAL '178000000 years'", "DATE '0001-01-01'", "CAST('NaN' AS DOUBLE)"],
]
# `t` has these columns.
TABLE = "SELECT value AS n, repeat(md5(CAST(value AS VARCHAR)), 3) AS pad FROM generate_series(1, 20000)"


def _large(random: Random, least: int = 3, most: int = 12) -> int:
    return int(10 ** random.uniform(least, most))


def _rows(random: Random) -> str:
    """A subquery with the columns of `t`."""
    series = f"generate_series(1, {_large(random, 6)})"
    return random.choice(
        [
            "(SELECT a.n * b.n AS n, a.pad || c.pad AS pad FROM t a, t b, t c)",
            "(SELECT a.n, b.pad FROM t a JOIN t b ON a.n % 2 = b.n % 2)",
            "(SELECT a.n, b.pad FROM t a FULL JOIN t b ON a.pad < b.pad)",
            f"(SELECT value AS n, repeat('x', {_large(random, 1, 7)} + value % 2) AS pad FROM {series})",
            f"(SELECT u.n, pad FROM t CROSS JOIN unnest(array_repeat(t.n, {_large(random, 3, 7)})) AS u(n))",
            "(WITH RECURSIVE r AS (SELECT 1 AS n, 'x' AS pad UNION ALL SELECT n + 1, pad FROM r) FROM r)",
            "(WITH RECURSIVE r AS (SELECT n, pad FROM t UNION ALL SELECT n, pad || pad FROM r) FROM r)",
        ]
    )


def _operator(random: Random) -> str:
    return random.choice(
        [
            "SELECT * FROM {}",
            "SELECT * FROM {} ORDER BY pad, n",
            "SELECT * FROM {} ORDER BY pad DESC LIMIT 100000000",
            "SELECT count(*) FROM (SELECT DISTINCT * FROM {})",
            "SELECT array_agg(pad), string_agg(pad, pad), median(n) FROM {}",
            "SELECT n, pad, count(DISTINCT pad) FROM {} GROUP BY CUBE (n, pad)",
            "SELECT max(a) FROM (SELECT array_agg(pad) OVER (ORDER BY n) AS a FROM {})",
            "SELECT ntile(7) OVER (ORDER BY pad), sum(n) OVER () FROM {}",
            "SELECT count(*) FROM t WHERE pad NOT IN (SELECT pad FROM {})",
            "EXPLAIN ANALYZE SELECT max(pad) FROM {}",
            "CREATE OR REPLACE TABLE copy AS SELECT * FROM {}",
            "INSERT INTO sink SELECT * FROM {}",
        ]
    ).format(_rows(random))


def _call(random: Random, depth: int = 1) -> str:
    arguments = [
        _call(random, depth - 1) if depth and random.random() < 0.2 else random.choice(EXTREMES)
        for _ in range(random.randint(1, 3))
    ]
    return f"{random.choice(FUNCTIONS)}({', '.join(arguments)})"


def _function(random: Random) -> str:
    return f"SELECT {_call(random)} FROM t"


def _plan(random: Random) -> str:
    """Short to write, and long to plan."""
    depth, width = _large(random, 1, 3), _large(random, 2, 5)
    twice = random.choice(
        [
            "SELECT * FROM w{0} UNION ALL SELECT * FROM w{0}",
            "SELECT n + n AS n, pad || pad AS pad FROM w{0}",
            "SELECT a.* FROM w{0} a WHERE EXISTS (SELECT 1 FROM w{0} b WHERE a.n = b.n)",
        ]
    )
    steps = "".join(f", w{n + 1} AS ({twice.format(n)})" for n in range(60))
    opening, closing = random.choice(
        [
            ("(", ")"),
            ("[", "]"),
            ("NOT ", ""),
            ("(SELECT ", ")"),
            ("coalesce(n, ", ")"),
            ("", " BETWEEN 1 AND 2"),
        ]
    )
    return random.choice(
        [
            f"WITH w0 AS (SELECT * FROM t){steps} SELECT * FROM w60 WHERE n > 0",
            f"SELECT {opening * depth}n{closing * depth} FROM t",
            f"SELECT {', '.join(f'n + {n} AS c{n}' for n in range(width))} FROM t",
            f"SELECT count(*) FROM {', '.join(f't t{n}' for n in range(depth))}",
            f"SELECT count(*) FROM t WHERE n IN ({', '.join(f'n * {n}' for n in range(width))})",
            f"SELECT count(*) FROM t GROUP BY CUBE ({', '.join(f'n + {n}' for n in range(depth))})",
            f"SELECT * FROM (VALUES {', '.join(f'({n}, [{n}])' for n in range(width))})",
        ]
    )


def _garbled(random: Random) -> str:
    words = random.choice([_operator, _function])(random).split()
    for _ in range(2):
        words[random.randrange(len(words))] = random.choice([*words, *EXTREMES, "\0", "'", "/*", "$1", ";"])
    return " ".join(words)


def statements(seed: int) -> Iterator[str]:
    random = Random(seed)
    kinds: list[Callable[[Random], str]] = [_operator, _function, _function, _plan, _garbled]
    while True:
        yield from (kind(random) for kind in kinds)
