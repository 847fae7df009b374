"""The results in words."""

import math

import numpy as np

from anatsim.errors import listing
from anatsim.options import option
from anatsim.shape.comparison.calibration import Calibration
from anatsim.shape.comparison.frame import CommonFrame
from anatsim.shape.comparison.pairs import Pair
from anatsim.shape.comparison.permutation import PermutationTest
from anatsim.shape.inference import LEVEL, LocalTest, MeanShapeTest, SizeTest

_HALVES = {"less": "less than", "similar": "about as much as", "more": "more than"}


def pair_sentences(pair: Pair, calibration: Calibration, frame: CommonFrame, tested: int) -> list[str]:
    """A pair's conclusion, its overlap and each test. `calibration` is its first model's. So many are `tested`."""
    sentences = [_conclusion(pair, calibration, frame, tested), _overlap(pair, calibration), _permutation(pair, tested)]
    if pair.shape:
        sentences.append(_shape(pair, pair.shape))
        sentences.append(_size(pair, pair.size) if pair.size else "Size is not tested: a model has had it removed.")
    if pair.local:
        sentences.append(_local(pair.local, frame))
    return sentences + _covariates(pair)


def _conclusion(pair: Pair, calibration: Calibration, frame: CommonFrame, tested: int) -> str:
    """How large the difference is and whether it is significant, together, as either can hold without the other."""
    subject = f"{pair.a} and {pair.b}"
    if pair.mirrored and frame.alignment != "none":
        subject = f"{subject} are mirror images. With one reflected, they"
    if pair.distance < 1e-8:
        return f"{subject} are the same model."
    if pair.equivalent_noise is None:
        size = f"by more than any noise tried, up to {_length(calibration.noise.steps[-1], calibration)}"
    else:
        size = f"as much as {_length(pair.equivalent_noise, calibration, ' of noise on every point')}"
    halves = f"{_HALVES[pair.versus_halves]} two halves of the same sample do" if pair.versus_halves else ""
    assumption = f" The figure assumes that {pair.a} was built from {calibration.shapes} shapes."
    return f"{subject} differ {size}{_verdict(pair, halves, tested)}.{assumption if calibration.assumed else ''}"


def _verdict(pair: Pair, halves: str, tested: int) -> str:
    test, and_halves = pair.test, f", and {halves}" if halves else ""
    if test is None:
        return and_halves
    if test.adjusted_p_value > LEVEL and test.least_p_value * tested > LEVEL:
        return f"{and_halves}, but the test is too small to tell that from chance"
    p = f"p = {test.adjusted_p_value:.3g}{' after correction' if tested > 1 else ''}"
    if pair.covariates:
        p = f"{p}, allowing for {listing([effect.name for effect in pair.covariates])}"
    if test.adjusted_p_value <= LEVEL:
        if pair.versus_halves == "less":
            return f": a significant difference ({p}), but a small one, as they differ {halves}"
        return f"{and_halves}: a significant difference ({p})"
    others = {"in mean shape": pair.shape, "in size": pair.size, "at some points": pair.local}
    found = [where for where, other in others.items() if other and other.adjusted_p_value <= LEVEL]
    but = f", although the narrower tests find a difference {' and '.join(found)}" if found else ""
    if pair.versus_halves == "more":
        return f"{and_halves}, yet the test does not tell that from chance ({p}){but}"
    return f"{and_halves}: no more than chance explains ({p}){but}"


def _overlap(pair: Pair, calibration: Calibration) -> str:
    other = "none" if pair.equivalent_noise_b is None else f"{pair.equivalent_noise_b:.3g} mm"
    shared = "" if pair.shared_overlap is None else f" The shared subjects alone overlap by {pair.shared_overlap:.3g}."
    return (
        f"Overlap {overlap_text(pair.distance)} with {_settings(calibration)}. Distance {pair.distance:.3g}: "
        f"{pair.mean_term:.3g} from the means, {pair.covariance_term:.3g} from the covariances. Equivalent noise if "
        f"added to {pair.b} instead: {other}.{shared}"
    )


def _permutation(pair: Pair, tested: int) -> str:
    test = pair.test
    if test is None:
        return f"No permutation test: {pair.untested}."
    size = (
        f"{test.subjects_a} subjects" if test.kind == "paired" else f"{test.subjects_a} and {test.subjects_b} subjects"
    )
    if (test.shapes_a, test.shapes_b) != (test.subjects_a, test.subjects_b):
        size = f"{size}, with {test.shapes_a} and {test.shapes_b} shapes"
    caveat = ""
    if test.adjusted_p_value <= LEVEL:
        caveat = " Error in mapping the points counts as a difference in every test." if pair.mapped else ""
    elif test.least_p_value * tested > LEVEL:
        by_draws = test.least_p_value == 1 / (test.permutations + 1)
        cause = f"relabellings could never show a difference; raise {option('permutations')}"
        caveat = f" So few {cause if by_draws else 'subjects could never show a difference'}."
    return f"{test.kind.capitalize()} permutation test on {size} ({test.pairing}): {_p(test)}.{caveat}"


def _shape(pair: Pair, test: MeanShapeTest) -> str:
    whole = "the differences within subjects" if pair.test and pair.test.kind == "paired" else "the variation"
    return (
        f"Shape, apart from size: beyond sampling error, the means lie {test.distance:.2g} mm apart (95 % interval "
        f"{test.low:.2g} to {test.high:.2g}), which is {test.share:.1%} of {whole}; {_p(test)}{_crude(pair, test)}."
    )


def _size(pair: Pair, test: SizeTest) -> str:
    return (
        f"Size: {pair.b} differs from {pair.a} by {test.ratio - 1:+z.2%} (95 % interval {test.low - 1:+z.2%} to "
        f"{test.high - 1:+z.2%}); {_p(test)}{_crude(pair, test)}."
    )


def _local(test: LocalTest, frame: CommonFrame) -> str:
    points, model = test.points, frame.models[0]
    if not points.size:
        return f"Point by point: none of the {len(test.p_values):,} points differs; family-wise {_p(test)}."
    names = "" if len(model.triangles) else f" ({listing([model.label(point) for point in points.tolist()], 8)})"
    farthest = np.linalg.norm(test.displacement[points], axis=1).max()
    sizes = "" if test.t_squared_at_one_size is None else ", as they are or at equal size"
    return (
        f"Point by point: the means differ at {len(points):,} of {len(test.p_values):,} points{names}{sizes}, by up to "
        f"{farthest:.2g} mm; family-wise {_p(test)}."
    )


def _covariates(pair: Pair) -> list[str]:
    sentences = []
    for effect in pair.covariates:
        name = f"{effect.name} ({listing(effect.levels, 6) if effect.levels else 'taken as a number'})"
        if effect.shape_p_value is None:
            sentences.append(
                f"Covariate {name} adds nothing: it is constant, or the pairs or other covariates hold it."
            )
            continue
        size = f" and {effect.size_share:.1%} of that in size (p = {effect.size_p_value:.3g})" if pair.size else ""
        share = f"{effect.shape_share:.1%} of the variation in shape (p = {effect.shape_p_value:.3g})"
        sentences.append(f"Covariate {name} explains {share}{size}.")
    return sentences


def _p(test: PermutationTest | LocalTest | MeanShapeTest | SizeTest) -> str:
    adjusted = f" ({test.adjusted_p_value:.3g} corrected for the number of pairs)"
    return f"p = {test.p_value:.3g}{adjusted if test.adjusted_p_value > test.p_value + 1e-9 else ''}"


def _crude(pair: Pair, test: MeanShapeTest | SizeTest) -> str:
    return f", or {test.crude_p_value:.3g} without the covariates" if pair.covariates else ""


def calibration_sentences(calibration: Calibration) -> list[str]:
    name, floor = calibration.name, _settings(calibration)
    noise = calibration.equivalent_noise(math.log(2))
    if noise is None:
        sentences = [f"With {floor}, no noise up to its own radius halves the overlap of {name} with itself."]
    else:
        length = _length(noise, calibration, " of noise on every point")
        sentences = [f"With {floor}, {length} brings the overlap of {name} with itself down to 0.5."]
    if calibration.assumed:
        sentences.append(
            f"That assumes that it was built from {calibration.shapes} shapes, since its file does not say. With more "
            "shapes, it takes more noise."
        )
    if calibration.halves is None:
        return [*sentences, f"Its {calibration.subjects} subjects are too few to compare two halves."]
    high, middle, low = map(overlap_text, np.quantile(calibration.halves[:, 0], [0.05, 0.5, 0.95]))
    shapes = (
        f"{calibration.shapes} shapes drawn from it" if calibration.drawn else f"its {calibration.subjects} subjects"
    )
    return [*sentences, f"Two halves of {shapes} overlap by {middle} (90 % of splits: {low} to {high})."]


def overlap_text(distance: float) -> str:
    return f"{math.exp(-distance):.3g}" if distance < 700 else f"exp(-{distance:.4g})"


def spacing_unit(calibration: Calibration) -> str:
    return "edge lengths" if calibration.has_edges else "point spacings"


def _length(value: float, calibration: Calibration, of: str = "") -> str:
    return f"{value:.3g} mm{of} ({float(f'{value / calibration.spacing:.2g}'):g} {spacing_unit(calibration)})"


def _settings(calibration: Calibration) -> str:
    modes = "1 mode" if calibration.modes == 1 else f"{calibration.modes} modes"
    return f"{modes} and a floor of {calibration.floors[0]:.4g} mm²"
