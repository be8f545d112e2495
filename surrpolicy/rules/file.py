"""The envelope of a saved rule, which docs/saving.md specifies."""

import hashlib
import json
import os
import shutil
import uuid
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from surrpolicy.data.arms import MOST_ARMS
from surrpolicy.errors import PolicyError
from surrpolicy.rules.budget.rule import PricedRule
from surrpolicy.rules.digest import Digest
from surrpolicy.rules.effects import Threshold
from surrpolicy.rules.learner import Rule
from surrpolicy.rules.saved import boosted, priced, sieve, stack, tree
from surrpolicy.rules.saved.checks import are, is_number, require
from surrpolicy.rules.sieve.rule import SieveRule
from surrpolicy.rules.stack.arms import BoostedArms
from surrpolicy.rules.stack.rule import BoostedTrees, Stack
from surrpolicy.rules.tree.rule import LeafEffects, TreeRule

FORMAT = "surrpolicy rule"
VERSION = 2
MOST_BYTES = 20_000_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Content:
    """What a file holds."""

    function: Rule
    labels: tuple[Any, ...]
    budget: float | None
    digest: Digest | None


def write(path: str | PathLike[str], saved: Content) -> None:
    """Write beside the target and rename, so that a failure leaves any old file whole."""
    rule = {
        "labels": list(saved.labels),
        **_write_function(saved.function),
        "budget": saved.budget,
        "digest": None if saved.digest is None else saved.digest.as_json(),
    }
    try:
        _rebuild(json.loads(json.dumps(rule, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise PolicyError(
            f"The rule cannot be saved in a form that would load: {error}. Its columns need names "
            "that are text or whole numbers, and its labels must be finite."
        ) from None
    content = {"format": FORMAT, "version": VERSION, "sha256": checksum(rule), "rule": rule}
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(target.parent)!r} to save the rule in.")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            json.dump(content, file, indent=1, allow_nan=False)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)  # The draft's name would mean nothing to the user.
        del error.filename2
        raise
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | PathLike[str]) -> Content:
    """The rule in a file, all checked."""
    with Path(path).expanduser().open("rb") as file:
        raw = file.read(MOST_BYTES + 1)
    try:
        require(len(raw) <= MOST_BYTES, f"it is larger than {MOST_BYTES:,} bytes")
        match json.loads(raw):
            case {"format": name, "version": int(version)} if name == FORMAT and version > VERSION:
                raise PolicyError(
                    f"{os.fspath(path)!r} is a rule of format {version}, and this surrpolicy "
                    f"reads up to format {VERSION}. Upgrade surrpolicy."
                )
            case {"format": name, "version": 1 | 2, "sha256": digest, "rule": rule} if (
                name == FORMAT
            ):
                require(digest == checksum(rule), "its checksum does not match its content")
                return _rebuild(rule)
        raise ValueError("it lacks the format's header")
    except PolicyError:
        raise
    except (ValueError, RecursionError, OverflowError) as error:
        raise PolicyError(
            f"{os.fspath(path)!r} is damaged or is not a saved rule: {error}. Save the rule again."
        ) from None


def checksum(rule: Any) -> str:
    """A digest of the rule that ignores the file's layout."""
    return hashlib.sha256(json.dumps(rule, sort_keys=True, allow_nan=False).encode()).hexdigest()


def _rebuild(rule: Any) -> Content:
    """Format 1 is a sieve without the keys ``kind``, ``budget`` and ``digest``."""
    match rule:
        case {"labels": list(labels)} if are(str | int | float, labels) and (
            2 <= len(set(labels)) == len(labels) <= MOST_ARMS
        ):
            kind, budget, digest = rule.get("kind", "sieve"), rule.get("budget"), rule.get("digest")
        case _:
            raise ValueError("its labels are not two values, or a few more")
    share = isinstance(budget, int | float) and 0 < budget <= 1
    require(budget is None or share, "its budget is not a share")
    return Content(
        function=_read_function(kind, rule),
        labels=tuple(labels),
        budget=budget,
        digest=None if digest is None else Digest.from_json(digest),
    )


def _write_function(function: Rule) -> dict[str, Any]:
    match function:
        case SieveRule():
            return sieve.write(function)
        case TreeRule():
            return tree.write(function)
        case PricedRule(
            effects=SieveRule() | LeafEffects() | BoostedTrees() | BoostedArms() | Stack()
        ):
            return priced.write(function)
        case Threshold(effects=BoostedTrees() | BoostedArms() as effects, price=price):
            return boosted.write(effects) | {"price": price}
        case Threshold(effects=Stack() as effects, price=price):
            return stack.write(effects) | {"price": price}
    raise PolicyError(
        "A rule file holds no code, so it cannot hold random features, an estimator of yours or a "
        "learner of your own. Keep this rule with pickle."
    )


def _read_function(kind: Any, rule: Any) -> Rule:
    match kind:
        case "sieve":
            return sieve.read(rule)
        case "tree":
            return tree.read(rule)
        case "priced":
            return priced.read(rule)
        case "boosted" | "stack":
            require(is_number(rule.get("price")), "its price is not a number")
            effects = boosted.read(rule) if kind == "boosted" else stack.read(rule)
            return Threshold(effects=effects, price=float(rule["price"]))
    raise ValueError("its kind is unknown")
