"""What the panel says about results."""

from slicer.i18n import tr as _

from anatsim.scene.graph import Record
from anatsim.scene.pair import has_pose


def summary(record: Record) -> str:
    counts = {"scans": len(record["images"]), "new": len(record.get("new", ())), "skipped": len(record["skipped"])}
    parts = [_("{scans} scans, {new} of them new; {skipped} skipped.").format(**counts)]
    if "found" in record and (earlier := len(record["images"]) - len(record["found"])):
        parts.append(_("{count} are not in this choice, but in the library from earlier runs.").format(count=earlier))
    parts.append(record.get("summary", ""))
    return "\n".join([" ".join(parts), *record["warnings"]])


def evidence(record: Record) -> str:
    verdicts = {
        "same-image": _("The same image: {matches} keypoints coincide."),
        "same-person": _("The same person: {matches} keypoints coincide."),
        "alike": _("Alike, but short of a match: {matches} keypoints coincide, and {loose_matches} agree roughly."),
        "different": _("No match: {loose_matches} keypoints agree roughly, but only {matches} coincide."),
        "unknown": _("Too little in common to tell: {loose_matches} keypoints agree roughly."),
    }
    parts = [verdicts[record["verdict"]].format(**record)]
    if not has_pose(record):
        parts.append(_("The scans are not aligned."))
    if record["mirrored"]:
        parts.append(_("B is shown mirrored."))
    if record["affine"]:
        parts.append(_("B is shown stretched to fit."))
    missing = _("{side} has no voxels to show: it is a .key file, or its files have changed or gone.")
    parts += [missing.format(side=side.upper()) for side in "ab" if not record[side]["loaded"]]
    return f"A = {record['a']['name']}\nB = {record['b']['name']}\n{' '.join(parts)}"
