"""From a folder with planted mistakes to a clean split, by the commands of docs/audit.md."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from scan_builders import random_features, rescan

from anatsim.cli import main
from anatsim.images import write_key
from anatsim.images.matching import model


def plant(root, files):
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / name)
    return root


def status(*arguments):
    return main(["images", *map(str, arguments)])


def rows_of(path):
    with open(path, encoding="utf-8-sig") as table:
        return list(csv.DictReader(table))


def found(record):
    """Each finding's kind and the IDs that it concerns."""
    subjects = {image["id"]: image["subject"] for image in record["images"]}
    return sorted((one["kind"], *sorted({subjects[i] for i in one["images"]})) for one in record["findings"])


@pytest.fixture
def heads(data):
    """Real heads: strangers by number, and two visits of a patient."""
    clinical = data / "heads/clinical"
    visits = {f"visit{n}": clinical / f"patient01_study{n}_T1W.nii.gz" for n in (1, 2)}
    other = {"other": next(clinical.glob("patient0[!1]*T1W*"))}
    return dict(enumerate(sorted((data / "heads/ixi").glob("*.gz")))) | visits | other


@pytest.mark.slow
def test_an_nnunet_folder_gives_each_mistake_once_and_its_mended_folds_pass(cli, capsys, heads, tmp_path):
    training = {"a": 0, "b": 1, "c": 2, "d": "visit1", "e": "visit2", "f": 3}
    files = {f"imagesTr/{case}_0000.nii.gz": heads[scan] for case, scan in training.items()}
    files |= {"imagesTs/t_0000.nii.gz": heads[0], "imagesTs/u_0000.nii.gz": heads[4]}
    raw = plant(tmp_path / "Dataset001_Heads", files)
    (raw / "dataset.json").write_text(json.dumps({"channel_names": {"0": "T1"}, "file_ending": ".nii.gz"}))
    folds = [{"train": list("bef"), "val": list("acd")}, {"train": list("acd"), "val": list("bef")}]
    (raw / "splits_final.json").write_text(json.dumps(folds))
    library, split, folds = tmp_path / "heads.anatsim", tmp_path / "split.csv", tmp_path / "splits_final.json"

    audit = cli("images", "audit", library, raw)
    assert found(audit) == [("several-ids", "a", "t"), ("several-ids", "d", "e")]
    assert sorted(one["sides"] for one in audit["findings"]) == [["fold 0", "fold 1"], ["fold 0", "test"]]
    assert [(row["id"], row["keep"]) for row in audit["copies"]] == [(1, True), (7, False)]
    assert status("audit", library, "--fail-on", "leak") == 3
    capsys.readouterr()

    mended = cli("images", "split", library, "-o", split, "--nnunet", folds)
    assert len(mended["moved"]) == 2 and any("move their files: a." in warning for warning in mended["warnings"])
    for fold in json.loads(folds.read_text()):
        assert ("d" in fold["val"]) == ("e" in fold["val"]) and not {"a", "t", "u"} & {*fold["train"], *fold["val"]}
    assert status("audit", library, "--labels", split, "--fail-on", "leak") == 0
    shutil.copyfile(folds, raw / "splits_final.json")
    (raw / "imagesTr/a_0000.nii.gz").rename(raw / "imagesTs/a_0000.nii.gz")
    assert status("audit", library, raw, "--fail-on", "leak") == 0


@pytest.mark.slow
def test_a_bids_folder_gives_each_mistake_once_and_its_new_split_passes(cli, capsys, heads, tmp_path):
    sessions = {"01": [0], "02": [1, 1], "03": ["visit1"], "04": ["other", "visit2"], "05": [2], "06": [3]}
    files = {
        f"sub-{subject}/ses-{n}/anat/sub-{subject}_ses-{n}_T1w.nii.gz": heads[scan]
        for subject, scans in sessions.items()
        for n, scan in enumerate(scans, 1)
    }
    bids = plant(
        tmp_path / "bids", files | {"derivatives/prep/sub-01/ses-1/anat/sub-01_ses-1_desc-preproc_T1w.nii.gz": heads[0]}
    )
    (bids / "dataset_description.json").write_text('{"Name": "Heads", "BIDSVersion": "1.9.0"}')
    (bids / "participants.tsv").write_text(
        "participant_id\tsex\n" + "".join(f"sub-{s}\t{'FM'[int(s) % 2]}\n" for s in sessions)
    )
    library, split = tmp_path / "heads.anatsim", tmp_path / "split.csv"

    audit = cli("images", "audit", library, bids, "-o", tmp_path / "audit")
    assert found(audit) == [("copy", "sub-02"), ("misfiled", "sub-03", "sub-04")]
    corrected = [
        row for row in rows_of(tmp_path / "audit/corrected-labels.csv") if row["subject"] != row["filed_under"]
    ]
    assert [(Path(row["file"]).name, row["subject"]) for row in corrected] == [("sub-04_ses-2_T1w.nii.gz", "sub-03")]

    cli("images", "mark", library, audit["findings"][0]["finding"], "confirmed")
    (drop,) = [row["file"] for row in rows_of(tmp_path / "audit/copies.csv") if row["action"] == "drop"]
    Path(drop).unlink()
    result = cli("images", "split", library, "--sizes", "train=0.75", "test=0.25", "--balance", "sex", "-o", split)
    assert [side["scans"] for side in result["sides"]] == [6, 2]
    assert status("audit", library, "--labels", split, "--fail-on", "leak", "conflict", "copy") == 0
    assert "1 scan deleted" in capsys.readouterr().out


@pytest.mark.slow
def test_the_series_of_a_real_study_are_one_person(cli, data, tmp_path):
    audit = cli("images", "audit", tmp_path / "library", data / "people/prostate-study")
    assert len(audit["images"]) >= 6
    assert len({(image["person"], image["visit"]) for image in audit["images"]}) == 1
    assert audit["conflicts"] == audit["undecided"] == []


@pytest.fixture
def keys(tmp_path, monkeypatch):
    """Writes synthetic features by name into the working folder. Names that start alike are one person."""
    monkeypatch.chdir(tmp_path)

    def write(*names):
        for name in names:
            person, take = Path(name).stem
            Path(name).parent.mkdir(exist_ok=True)
            write_key(name, rescan(random_features(ord(person)), int(take)))

    return write


def test_a_check_finds_what_the_delivery_brings_and_leaves_the_archive_as_it_was(cli, capsys, keys):
    keys("old/a1.key", "old/b1.key", "old/b2.key", "old/c1.key", "new/a2.key", "new/c1.key", "new/d1.key", "new/d2.key")
    cli("images", "add", "archive", "old")
    before = Path("archive").read_bytes()
    result = cli("images", "check", "archive", "new", "-o", "out")
    names = {image["id"]: "/".join(Path(image["source"]).parts[-2:]) for image in result["images"]}
    assert [(one["kind"], [names[i] for i in one["images"]]) for one in result["findings"]] == [
        ("copy", ["old/c1.key", "new/c1.key"]),
        ("repeat", ["old/a1.key", "new/a2.key"]),
        ("repeat", ["new/d1.key", "new/d2.key"]),
    ]
    assert result["summary"].startswith("Checked 4 of 4 scans")
    assert [status("check", "archive", "new", "--fail-on", kind) for kind in ("copy", "leak")] == [3, 0]
    assert Path("archive").read_bytes() == before


def test_a_guard_does_not_pass_because_its_labels_were_forgotten(cli, keys):
    keys("old/a1.key", "old/a2.key", "new/b1.key")
    Path("labels.csv").write_text("file,subject,split\na1.key,A,train\na2.key,A,test\n")
    unlabelled = cli("images", "audit", "archive", "old", "--fail-on", "leak")
    assert any("No leak could have been found" in warning for warning in unlabelled["warnings"])
    assert status("audit", "archive", "--labels", "labels.csv", "--fail-on", "leak") == 3
    assert [status("audit", "archive", "--fail-on", "leak") for _ in range(2)] == [2, 2]
    assert status("check", "archive", "new", "--fail-on", "leak") == 2


def test_a_check_shows_a_delivered_scan_in_each_finding(cli, keys):
    keys("old/a1.key", "old/a2.key", "new/a3.key")
    cli("images", "add", "archive", "old")
    result = cli("images", "check", "archive", "new")
    (finding,) = result["findings"]
    assert set(finding["shown"]) & set(result["delivery"])


def test_a_check_asks_for_as_much_evidence_as_an_audit_of_all_the_scans(cli, keys, monkeypatch):
    keys(*(f"old/{person}1.key" for person in "abcdefghijklmnopqrst"), "new/a2.key")
    cli("images", "add", "archive", "old")
    asked = []
    monkeypatch.setattr(model, "threshold", lambda scans, real=model.threshold: asked.append(scans) or real(scans))
    result = cli("images", "check", "archive", "new", "-o", "out")
    assert len(result["images"]) < 21 and len(result["pairs"]) == 1
    assert set(asked) - {2} == {21}  # 2 is for choosing a pair's handedness


@pytest.mark.skipif(os.name == "nt", reason="making a link needs a privilege on Windows")
def test_a_file_is_kept_before_a_link_to_it_and_dropping_a_linked_one_has_a_caution(cli, keys):
    keys("store/a1.key", "store/b1.key")
    Path("in").mkdir()
    Path("in/train").symlink_to("../store", target_is_directory=True)
    Path("in/test").symlink_to("../store", target_is_directory=True)
    Path("store/b1.key").rename("in/z.key")
    Path("in/link.key").symlink_to("z.key")
    result = cli("images", "audit", "library", "in")
    names = {image["id"]: image["name"] for image in result["images"]}
    dropped = {names[row["id"]]: row["caution"] for row in result["copies"] if not row["keep"]}
    assert dropped.keys() == {"link.key", "train/a1.key"}
    assert f"such as {Path('in/train').absolute()}," in dropped["train/a1.key"]
    assert all("remove only links" in one["cure"] for one in result["findings"])


def test_the_whole_scan_is_kept_before_its_crop_whichever_id_came_first(cli, data, tmp_path):
    whole = sitk.ReadImage(data / "people/small-crops/hippocampus_003.nii.gz")
    stretched = sitk.Image(whole)
    stretched.SetSpacing([2, 1, 1.5])  # which gives it far more features
    for name, image in {"a": whole[2:, 3:-1, :], "b": whole, "c": stretched}.items():
        sitk.WriteImage(image, tmp_path / f"{name}.nii")
    (tmp_path / "labels.csv").write_text("file,subject\na.nii,A\nb.nii,B\nc.nii,C\n")
    result = cli("images", "audit", tmp_path / "library", tmp_path, "--labels", tmp_path / "labels.csv")
    assert [row["keep"] for row in result["copies"]] == [False, True, False]
    assert [image["corrected_subject"] for image in result["images"]] == ["B", None, "B"]


def test_a_file_of_several_scans_is_kept_or_else_not_to_be_deleted_whole(cli, tmp_path):
    noise = np.random.default_rng(0).random((3, 8, 9, 10), np.float32)
    p, q, r = map(sitk.GetImageFromArray, noise)
    for name, image in {"a": q, "b": sitk.JoinSeries([p, q]), "c": sitk.JoinSeries([p, r])}.items():
        sitk.WriteImage(image, tmp_path / f"{name}.nii")
    result = cli("images", "audit", tmp_path / "library", tmp_path)
    names = {image["id"]: image["name"] for image in result["images"]}
    assert {names[row["id"]]: row["caution"] for row in result["copies"] if not row["keep"]} == {
        "a.nii": "",
        "c.nii: volume 1": f"{tmp_path / 'c.nii'} holds other scans too, so do not delete it whole.",
    }
    assert "too small" in cli("images", "query", tmp_path / "library", tmp_path / "a.nii")["warnings"][0]


def test_mending_says_why_a_side_is_not_of_its_size(cli, keys):
    keys("in/a1.key", "in/a2.key", "in/b1.key", "in/c1.key")
    Path("labels.csv").write_text("file,split\na1.key,train\na2.key,test\nb1.key,train\nc1.key,test\n")
    cli("images", "add", "library", "in")
    warning = cli("images", "split", "library", "--labels", "labels.csv", "-o", "split.csv")["warnings"][-1]
    assert warning.startswith("Not of the wanted size: test, train.") and "without --sizes or --fresh" in warning


def test_a_deleted_scan_leaves_the_findings_but_one_on_a_missing_disk_does_not(cli, keys):
    keys("here/a1.key", "here/a2.key", "disk/a3.key")
    cli("images", "add", "library", "here", "disk")
    Path("here/a2.key").unlink()
    shutil.rmtree("disk")
    result = cli("images", "audit", "library")
    (gone,) = [image["id"] for image in result["images"] if image["name"] == "a2.key"]
    assert [len(one["images"]) for one in result["findings"]] == [2] and gone not in result["findings"][0]["images"]
    assert result["deleted"] == [gone] and "1 scan deleted" in result["summary"]
    assert "a3.key" in result["warnings"][0]


def test_a_summary_is_an_all_clear_only_if_everything_was_checked(cli, keys):
    keys("in/a1.key", "in/a2.key")
    Path("labels.csv").write_text("file,subject\na1.key,A\na2.key,A\n")
    audit = ["images", "audit", "library", "in", "--labels", "labels.csv"]
    assert cli(*audit)["summary"].endswith("No mistake was found.")
    Path("in/broken.nii").write_text("no scan")
    summary = cli(*audit)["summary"]
    assert summary.startswith("Checked 2 of 3 scans (1 skipped)") and "No mistake was found" not in summary


def test_a_split_takes_the_labels_of_the_audit_and_never_replaces_a_users_file(cli, refused, keys):
    keys("in/a1.key", "in/b1.key", "in/c1.key", "in/d1.key")
    Path("labels.csv").write_text("file,subject\na1.key,X\nb1.key,X\nc1.key,Y\nd1.key,Y\n")
    cli("images", "audit", "library", "in", "--labels", "labels.csv")
    split = ["images", "split", "library", "--sizes", "train=0.5", "test=0.5", "-o"]
    cli(*split, "split.csv")
    assert len({(row["subject"], row["group"], row["split"]) for row in rows_of("split.csv")}) == 2
    assert "not an earlier result" in refused(*split, "labels.csv")


def test_corrected_labels_can_be_audited_into_their_own_folder(cli, keys):
    keys("in/a1.key", "in/a2.key")
    Path("labels.csv").write_text("file,subject\na1.key,A\na2.key,B\n")
    assert cli("images", "audit", "library", "in", "--labels", "labels.csv", "-o", "out")["findings"]
    assert not cli("images", "audit", "library", "--labels", "out/corrected-labels.csv", "-o", "out")["findings"]


def test_a_folder_named_like_an_id_is_not_taken_for_one(cli, refused, keys):
    keys("in/a1.key", "in/b1.key", "301/a2.key", "2/a2.key")
    cli("images", "add", "library", "in")
    assert cli("images", "pair", "library", "301", 1)["verdict"] == "same-person"
    assert "./2 or id:2" in refused("images", "pair", "library", "2", 1)
    assert cli("images", "pair", "library", "id:2", 1)["a"]["name"] == "b1.key"


def test_left_and_right_of_a_scan_without_orientation_are_unknown_everywhere(cli, heads, tmp_path):
    scans = plant(tmp_path / "in", {"a.nii.gz": heads[0]})
    image = sitk.ReadImage(heads[0])
    sitk.GetArrayFromImage(image).astype("<f4").tofile(scans / "b.raw")
    sizes = " ".join(map(str, image.GetSize()))
    header = f"NDims = 3\nDimSize = {sizes}\nElementSpacing = 2 2 2\nElementType = MET_FLOAT\nElementDataFile = b.raw\n"
    (scans / "b.mhd").write_text(f"ObjectType = Image\n{header}")
    audit = cli("images", "audit", tmp_path / "library", scans, "-o", tmp_path / "out")
    assert [image["oriented"] for image in audit["images"]] == [True, False]
    assert [(pair["verdict"], pair["mirrored"]) for pair in audit["pairs"]] == [("same-image", None)]
    assert "Left and right are unknown" in audit["warnings"][0]
    assert "Left and right are unknown, since" in Path(audit["report"]).read_text(encoding="utf-8")
    assert rows_of(tmp_path / "out/pairs.csv")[0]["mirrored"] == "unknown"
    assert cli("images", "pair", tmp_path / "library", 1, 2)["mirrored"] is None
    assert cli("images", "query", tmp_path / "library", scans / "b.mhd")["neighbours"][0]["mirrored"] is None
