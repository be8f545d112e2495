"""Format 1, and files that are damaged, newer or altered."""

import copy
import hashlib
import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from surrpolicy import PolicyError, load_rule
from tests.formula.cases import refused

# Written by version 0.1.0 from simulated data. Every later release must open it: never rewrite it.
FORMAT_1 = Path(__file__).with_name("rule_format_1.json")
CONTENT = json.loads(FORMAT_1.read_text())
PEOPLE = pd.DataFrame(
    {"edu": [7, 12, 16, 25], "earn": [0, 3000, 900, 1e6], "site": ["east", "north"] * 2}
)


def signed(rule):
    digest = hashlib.sha256(json.dumps(rule, sort_keys=True).encode()).hexdigest()
    return json.dumps(CONTENT | {"rule": rule, "sha256": digest}).encode()


def load(tmp_path, raw):
    (tmp_path / "rule.json").write_bytes(raw)
    return load_rule(tmp_path / "rule.json")


def test_format_1_opens_and_means_what_its_specification_says():
    rule = CONTENT["rule"]
    edu, earn = (
        2 * (x - entry["knots"][0]) / np.ptp(entry["knots"]) - 1
        for x, entry in zip((PEOPLE.edu, np.log1p(PEOPLE.earn)), rule["covariates"], strict=False)
    )
    earn = earn.clip(-1, 1)
    columns = [
        [3**0.5 * edu],
        [3**0.5 * earn, 5**0.5 * (3 * earn**2 - 1) / 2],
        [PEOPLE.site == "north"],
    ]
    g = sum(
        coefficient * np.prod([columns[i][j] for i, j in term], axis=0)
        for coefficient, term in zip(rule["coefficients"], rule["terms"], strict=True)
    )
    loaded = load_rule(FORMAT_1)
    np.testing.assert_allclose(loaded.predict(PEOPLE), g)
    assert loaded.decide(PEOPLE).tolist() == np.where(g >= 0, "treated", "control").tolist()


def test_the_layout_of_the_file_does_not_matter(tmp_path):
    raw = json.dumps(CONTENT, indent=4, sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig")
    assert load(tmp_path, raw).predict(PEOPLE).equals(load_rule(FORMAT_1).predict(PEOPLE))


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with refused("format 3", "Upgrade"):
        load(tmp_path, json.dumps({"format": CONTENT["format"], "version": 3}).encode())


@pytest.mark.parametrize(
    "raw",
    [b"", b"[]", b"{}", b"\x80\x04\x95", b"y,a\n1,0\n", b"[" * 100_000, FORMAT_1.read_bytes()[:-9]],
    ids=["empty", "list", "object", "binary", "table", "nested", "cut short"],
)
def test_what_is_not_a_whole_rule_is_refused(tmp_path, raw):
    with refused("rule.json", "damaged or is not a saved rule"):
        load(tmp_path, raw)


def test_an_edit_is_noticed(tmp_path):
    with refused("checksum"):
        load(tmp_path, FORMAT_1.read_bytes().replace(b'"north"', b'"south"'))


def with_value(tree):
    rule = copy.deepcopy(CONTENT["rule"])
    rule["covariates"][0]["value"] = tree
    return signed(rule)


@pytest.mark.parametrize("name", ["arctan", "print", "np.log", "__class__"])
def test_only_the_fixed_operations_load(tmp_path, name):
    with refused("not one of those allowed"):
        load(tmp_path, with_value({"op": name, "args": [{"column": "edu"}]}))


def test_text_cannot_be_formatted_or_repeated(tmp_path):
    rule = load(tmp_path, with_value({"op": "mod", "args": ["%9s", {"column": "site"}]}))
    with refused("needs numbers"):
        rule.decide(PEOPLE)


VALUES = [None, True, 0, 1, -1, 2, 19, 10**400, 0.5, 1e308, -1e308, 5e-324, float("nan"), "", "edu"]
VALUES += ["site", "linear", "log", "equal", "not", [], {}, [[]], [0, 0], [1.0, 2.0], ["a", 1.0]]
VALUES += [{"column": "site"}, {"column": 3}, {"op": "where", "args": [{"column": "edu"}, "a", 1]}]


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutated(rng):
    """A file with bytes changed, or with its rule changed and signed again."""
    if rng.random() < 0.2:
        raw, at = FORMAT_1.read_bytes(), rng.randrange(FORMAT_1.stat().st_size)
        return raw[:at] + rng.randbytes(rng.randrange(3)) + raw[at + rng.randrange(4) :]
    rule = copy.deepcopy(CONTENT["rule"])
    for _ in range(rng.randint(1, 3)):
        spots = list(places(rule))
        named = list(places(rule["covariates"])) if isinstance(rule.get("covariates"), list) else []
        (node, key), (other, its_key) = rng.choice(spots + 3 * named), rng.choice(spots)
        value = copy.deepcopy(rng.choice([rng.choice(VALUES)] * 2 + [other[its_key]]))
        if (draw := rng.random()) < 0.15:
            del node[key]
        elif draw < 0.3 and isinstance(node, list):
            node.insert(key, value)
        else:
            node[key] = value
    return signed(rule)


def outcome(tmp_path, seed):
    try:
        rule = load(tmp_path, mutated(random.Random(seed)))
        assert set(rule.decide(PEOPLE).dropna()) <= set(rule.labels)
        assert np.isfinite(rule.predict(PEOPLE)).all()
    except PolicyError:
        return "refused"
    return "used"


def test_any_altered_file_gives_a_rule_or_a_policy_error(tmp_path):
    assert {outcome(tmp_path, seed) for seed in range(300)} == {"refused", "used"}


EDU = {"column": "edu"}


@pytest.mark.parametrize(
    ("tree", "edu", "meant"),
    [
        ({"op": "add", "args": [EDU, EDU]}, [True, False] * 2, [2, 0] * 2),
        ({"op": "mod", "args": [EDU, 2.0]}, [10**17 + 1] * 4, [0] * 4),
        ({"op": "clip", "args": [EDU, 16.0, 9.0]}, [7, 12, 16, 25], [9] * 4),
    ],
)
def test_format_1_reads_columns_as_floats_and_computes_as_numpy_does(tmp_path, tree, edu, meant):
    found = load(tmp_path, with_value(tree)).predict(PEOPLE.assign(edu=edu))
    np.testing.assert_array_equal(found, load_rule(FORMAT_1).predict(PEOPLE.assign(edu=meant)))
