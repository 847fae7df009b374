"""The record of `anatsim images split`, with its table, its sentences and nnU-Net's file."""

import json
from typing import NotRequired, TypedDict

from anatsim.errors import InputError
from anatsim.io.tables import Table
from anatsim.results.scans import counted


class SplitRow(TypedDict):
    """One image. `previous` is the side that it was on, and `keep` is False for a copy that should be dropped."""

    id: int
    file: str
    part: str
    subject: str | None
    visit: str
    case: str | None
    group: int
    split: str
    fold: int | None
    previous: str | None
    keep: bool


class SideRecord(TypedDict):
    """One side. `balance` has, by column, its number of scans of each value."""

    name: str
    wanted: float
    share: float
    scans: int
    groups: int
    balance: dict[str, dict[str, int]]


class SplitRecord(TypedDict):
    """The result of `split`. `checked` is the first sentence of the audit on which it rests."""

    library: str
    images: list[SplitRow]
    sides: list[SideRecord]
    moved: list[int]
    seed: int
    checked: str
    notes: list[str]
    warnings: list[str]
    output: NotRequired[str]
    nnunet: NotRequired[str]


def split_table(record: SplitRecord) -> Table:
    """A row for each image. It is also a labels file."""
    used = [
        name for name in ("fold", "case", "previous") if any(dict(row)[name] is not None for row in record["images"])
    ]
    return Table.of(
        "split", ["file", "part", "subject", "group", "split", *used, "visit", "keep", "id"], record["images"]
    )


def split_sentences(record: SplitRecord) -> list[str]:
    sentences = [record["checked"], *record["notes"]]
    for side in record["sides"]:
        held = f"{counted(side['scans'], 'scan')} in {counted(side['groups'], 'group')}"
        values = [f"{name} {value}: {count}" for name, its in side["balance"].items() for value, count in its.items()]
        balance = f" ({'; '.join(values)})" if values else ""
        sentences.append(f"{side['name']}: {held}, {side['share']:.0%} for {side['wanted']:.0%} wanted{balance}.")
    before = [row for row in record["images"] if row["previous"]]
    if record["moved"] or (before and all(row["previous"] == row["split"] for row in before)):
        sentences.append(f"Moved to another side: {counted(len(record['moved']), 'scan')}.")
    return sentences


def nnunet_splits(record: SplitRecord) -> str:
    """The text of splits_final.json: for each fold, the cases to train on and those to validate on.

    A case that was in the test set is in no fold, wherever it has moved, since it has no label map to train on.
    """
    folds = {row["case"]: row["fold"] for row in record["images"] if row["case"] and row["previous"] != "test"}
    cases = {case: fold for case, fold in sorted(folds.items()) if fold is not None}
    if not cases:
        raise InputError(
            "splits_final.json needs the cases of an nnU-Net or Decathlon folder, and folds to put them in."
        )
    splits = [
        {
            "train": [case for case, fold in cases.items() if fold != number],
            "val": [case for case, fold in cases.items() if fold == number],
        }
        for number in range(max(cases.values()) + 1)
    ]
    return json.dumps(splits, indent=4)
