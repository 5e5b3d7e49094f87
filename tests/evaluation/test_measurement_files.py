"""The file that defines measurements, as people write it."""

import pytest

from torchaam import InputError, Measurements

NAMES = ["sella", "nasion", "A", "no", "tip é"]
CLEAN = "SNA: {angle: [sella, nasion, A]}\nlip: {signed_distance: [no, [A, tip é]], away_from: sella}\n"


def read(tmp_path, text, encoding="utf-8", names=NAMES):
    (tmp_path / "m.yaml").write_bytes(text.encode(encoding))
    return Measurements(tmp_path / "m.yaml", names).definitions


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (f"# Ours\n---\n{CLEAN}\n\n", "utf-16"),
        (CLEAN.replace("angle", "Angle").replace("signed_", "signed ").replace("away_", "away-"), "cp1252"),
        ("SNA:\n  angle:\n  - 0\n  - 1\n  - 2\n" + CLEAN.partition("\n")[2], "utf-8"),
        (CLEAN.replace("sella", "S") + "landmarks: {S: sella, A: 2}", "utf-8"),
    ],
)
def test_other_spellings_give_the_clean_files_result(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "defines nothing"),
        ("- {distance: [A, no]}", "defines nothing"),
        ("a: {distance: [A, no]}\nb: {distance: [A, no}", "line 2: not valid YAML"),
        ("a:\n\tdistance: [A, no]", "line 2: not valid YAML"),
        ("a: {distance: [A, no]}\na: {distance: [A, sella]}", "line 2: 'a' is there twice"),
        ("a: [A, no]", "a: must give its kind"),
        ("a: !!python/object/apply:os.getcwd []", "a: must give its kind"),
        ("a: {distanse: [A, no]}", "did you mean 'distance'"),
        ("a: {distance: [A, no], angle: [A, no, sella]}", "one kind, not 2"),
        ("a: {distance: A no}", "expected a list"),
        ("a: {distance: [A, Nasion]}", "no landmark 'Nasion'; did you mean 'nasion'"),
        ("a: {distance: [A, 5]}", "no landmark '5'; there are sella"),
        ("a: {distance: [A, [no, [A]]]}", "expected a name"),
        ("a: {angle: [A, no]}", r"angle takes \[a, vertex, b\] or"),
        ("a: {angle: [A, no, no]}", "joins a landmark to itself"),
        ("a: {distance: [A, no], away_from: sella}", "goes with signed_angle"),
        ("a: {signed_angle: [A, no, sella], away_from: no}", "beside the last line"),
        ("a: {signed_angle: [A, no, sella], away_from: sella}", "beside the last line"),
        ("a: {ratio: [a, a]}", "no measurement 'a' is defined above"),
        ("a: {ratio: [[A, no]]}", "takes two"),
        ("a: {area: [0, 1, 2]}\nb: {sum: [a, [A, no]]}", "one unit, not area and length"),
        ("a: {area: [0, 1]}\nb: {sum: [a, a]}", "(?s)2 problems.*needs 'a'"),
        ("landmarks: {A: sella}\na: {distance: [A, no]}", "A: another landmark has that name"),
        ("landmarks: {m: [A, no], n: [m, A]}\na: {distance: [A, n]}", "no middle of others"),
        ("landmarks: [A, no]\na: {distance: [A, no]}", "must give names"),
        ('"a\\nb": {distance: [A, no]}', "one line of text"),
        pytest.param("#" * 200_001, "over 200,000 bytes", id="long"),
        pytest.param(f"a: {{sum: [&p [{'A, no, ' * 200}], {'*p, ' * 200}]}}", "over 50,000", id="aliases"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(tmp_path, text, words):
    with pytest.raises(InputError, match=words) as error:
        read(tmp_path, text)
    assert "m.yaml" in str(error.value)


def test_a_number_is_a_name_where_names_are_numbers(tmp_path):
    assert read(tmp_path, "a: {distance: [1, 3]}", names=list("123"))["a"].points == [(0,), (2,)]
    with pytest.raises(InputError, match="no landmark '0'"):
        read(tmp_path, "a: {distance: [0, 2]}", names=list("123"))
