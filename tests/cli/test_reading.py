import gzip
import unicodedata
from pathlib import Path

import pytest

SWEEP = "sweep --target late --fn 2 --rounds 20"


def lines(frame, **options):
    return frame.to_csv(index=False, **options)


SAME = {
    "semicolons": lambda frame: lines(frame, sep=";"),
    "tabs": lambda frame: lines(frame, sep="\t"),
    "byte-order mark": lambda frame: "\ufeff" + lines(frame),
    "CRLF": lambda frame: lines(frame, lineterminator="\r\n"),
    "blank rows": lambda frame: (
        "\n" + lines(frame).replace("yes\n", "yes\n\n", 3).replace("no\n", "no\n,,,\n", 2) + "\n\n"
    ),
    "title": lambda frame: "Loans of 2024\n\n" + lines(frame),
    "padded title": lambda frame: "Loans of 2024,,,\nExported,today,,\n,,,\n" + lines(frame),
    "a title with a quote": lambda frame: '"Loans" of 2024\n' + lines(frame),
    "a header cell that wraps, as Excel saves it": lambda frame: (
        "\ufeff" + lines(frame, lineterminator="\r\n").replace("years", '"years\n"', 1)
    ),
    "mixed line ends": lambda frame: lines(frame).replace("yes\n", "yes\r\n"),
    "a line of spaces": lambda frame: lines(frame).replace("yes\n", "yes\n   \n", 1),
    "NA": lambda frame: lines(frame, na_rep="NA"),
    "question marks": lambda frame: lines(frame, na_rep="?"),
    "quotes": lambda frame: lines(frame, quoting=1),
    "spaces": lambda frame: lines(frame).replace(",", " , "),
    "saved index": lambda frame: frame.to_csv(),
    "two unnamed columns": lambda frame: "".join(
        f"{',,' if not i else f'{i},{i},'}{line}" for i, line in enumerate(lines(frame).splitlines(True))
    ),
    "an index saved twice": lambda frame: frame.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "R's write.table": lambda frame: frame.rename(str).to_csv(
        sep="\t", index_label=False, quoting=2, na_rep="NA"
    ),
    "R's write.csv2": lambda frame: frame.to_csv(sep=";", quoting=2, na_rep="NA"),
    "Excel's hint": lambda frame: "sep=;\r\n" + lines(frame, sep=";", lineterminator="\r\n"),
    "decomposed accents": lambda frame: unicodedata.normalize("NFD", lines(frame)),
    "trailing delimiter": lambda frame: lines(frame).replace("\n", ",\n"),
}


@pytest.mark.parametrize("variant", SAME)
def test_ordinary_ways_of_saving_give_the_clean_result(variant, run, loans):
    Path("other.csv").write_bytes(SAME[variant](loans).encode())
    assert run.json(SWEEP, "other.csv") == run.json(SWEEP, "loans.csv")


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    "title",
    [
        "Loans of 2024\n",
        "Loans, late or not\n\n",
        '"Loans" of 2024\n',
        "Late\n",
        "Target{0}late\nRows{0}400\n\n",
        "Report{0}Loans\nBy{0}me\n\n",
    ],
)
def test_a_title_does_not_hide_the_delimiter(title, delimiter, run, loans):
    Path("other.csv").write_text(title.format(delimiter) + lines(loans, sep=delimiter))
    assert run.json(SWEEP, "other.csv") == run.json(SWEEP, "loans.csv")
    assert "its columns are 'income', 'job'" in run.error(SWEEP, "other.csv", "--drop", "zip")


def test_a_lone_column_may_hold_delimiters(run, loans):
    jobs = loans["job"].replace({"cook": "cook|chef"})
    loans.assign(job=jobs).to_csv("other.csv", index=False)
    jobs.to_csv("jobs.csv", index=False)
    run.text("fit other.csv --target late --drop income years --bags 1 --rounds 5 -o model")
    assert run.json("predict model jobs.csv") == run.json("predict model other.csv")


def test_gzip_parquet_and_odd_names_give_the_clean_result(run, loans):
    Path("zipped").write_bytes(gzip.compress(Path("loans.csv").read_bytes()))
    loans.to_parquet("it's [1].parquet")
    loans.to_csv("loans*.csv", index=False)
    expected = run.json(SWEEP, "loans.csv")
    assert expected["classes"] == ["no", "yes"]
    for name in ("zipped", "it's [1].parquet", "loans*.csv"):
        assert run.json(SWEEP, name) == expected


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (lambda frame: lines(frame, sep=";", decimal=",").encode(), ["--decimal", ","]),
        (lambda frame: lines(frame).encode("cp1252"), ["--encoding", "cp1252"]),
        (lambda frame: lines(frame).encode("utf-16"), ["--encoding", "utf-16"]),
        (lambda frame: lines(frame, na_rep="unknown").encode(), ["--missing", "unknown"]),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(content, flags, run, loans):
    Path("other.csv").write_bytes(content(loans))
    assert flags[0] in run.error(SWEEP, "other.csv")
    assert run.json(SWEEP, "other.csv", *flags) == run.json(SWEEP, "loans.csv")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda text: text.replace("yes\n", "yes,1\n", 1), "ragged"),
        (lambda text: text.replace(",yes\n", "\n", 1), "ragged"),
        (lambda text: text + "1,cook,2,no\n" * 30_000 + "1,cook,2,no,5\n", "ragged"),
        (lambda text: text.replace(",yes\n", ",\n", 1), "label in 'late' is missing in 1 row"),
        (lambda text: text.replace("yes", "no"), "'late' holds only one class"),
        (lambda text: text.replace("late", "Later"), "no column 'late' (--target); the nearest is 'Later'"),
        (
            lambda text: text.replace("late", "Late").replace("job", "LATE"),
            "2 columns named 'LATE' or 'Late'",
        ),
        (lambda text: text + "Exported by the bank\n", "may be a footer"),
        (lambda text: text + "Total,,,\n", "if it is a footer"),
        (lambda text: text.replace(",yes\n", ',"yes\n', 1), "never closed"),
        (lambda text: text + "1,cook,2,no\n" * 30_000 + '1,cook,2,"no\n1,cook,2,no\n', "never closed"),
        (lambda text: text + text, "repeats the header"),
        (lambda text: text.replace("years", "job"), "2 columns named 'job'"),
        (lambda text: text.splitlines()[0], "no rows"),
        (lambda text: "", "empty"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(content, message, run, loans):
    Path("other.csv").write_text(content(lines(loans)))
    assert message in run.error(SWEEP, "other.csv")


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (lambda text: text.encode("utf-8-sig"), ["--encoding", "utf-8"]),
        (lambda text: ('"Loans\nof 2024"\n' + text).encode(), ["--skip", "1"]),
        (lambda text: "Prêts\n".encode("cp1252") + text.encode(), ["--skip", "1"]),
        (lambda text: text.replace(",", "||").encode(), ["--delimiter", "||"]),
    ],
)
def test_a_flag_about_the_layout_gives_the_clean_result(content, flags, run, loans):
    Path("other.csv").write_bytes(content(lines(loans)))
    assert run.json(SWEEP, "other.csv", *flags) == run.json(SWEEP, "loans.csv")


def test_a_late_byte_that_is_not_utf8_is_named_by_its_line(run, loans):
    Path("other.csv").write_bytes(lines(loans).encode() + b"1,caf\xe9,2,no\n")
    assert f"line {len(loans) + 2} is not UTF-8" in run.error(SWEEP, "other.csv")


def test_a_wrapped_name_is_known_by_its_words(run, loans):
    loans.rename(columns={"late": "was\nlate"}).to_csv("other.csv", index=False)
    found = run.json("sweep other.csv --fn 2 --rounds 20 --target", "was late")
    assert found == run.json(SWEEP, "loans.csv")
    loans.rename(columns={"years": "years served"}).to_csv("flat.csv", index=False)
    loans.rename(columns={"years": "years\nserved"}).to_csv("wrapped.csv", index=False)
    run.text("fit flat.csv --target late --bags 1 --rounds 5 -o model")
    assert run.json("predict model wrapped.csv") == run.json("predict model flat.csv")


def test_a_column_is_found_in_another_case_where_only_one_matches(run, loans):
    loans.rename(columns=str.upper).to_csv("upper.csv", index=False)
    run.text("fit loans.csv --target LATE --drop Years --text JOB --bags 1 --rounds 5 -o model")
    assert run.json("predict model upper.csv --keep job") == run.json("predict model loans.csv --keep job")
    loans.assign(Income=loans["years"]).to_csv("both.csv", index=False)
    run.text("fit both.csv --target late --bags 1 --rounds 5 -o model")
    assert "needs the columns 'income' and 'Income'" in run.error("predict model loans.csv")
