"""The one rule for which values mean black and white, in files and arrays alike."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gvae_cli.core.errors import UserError, counted
from gvae_cli.data.config import DARKEST, Preprocess
from gvae_cli.data.rasters import Range, is_stack
from gvae_cli.data.streams import spans

NO_DATA = (-999, -9999, -99999, -32767, -32768, -(2**31))
HUGE = 1e30
STRAY = 0.001
"""This share of an image's pixels, at each end, may be hot or dead."""
FAR, ODD = 1.0, 6.0
"""In multiples of a range: how far outside it a stray pixel lies, and how much wider an odd image's is."""
USUAL = ((0, 1), (0, 255), (0, 65535))
WHITES = (1, 255, 1023, 4095)
BYTES = "uint8"
CHOOSE = "Or say which values are black and white, with --opt data.values=[LOW,HIGH]."


class Tones(NamedTuple):
    """The values of one image. Those of an image with no data are NaN."""

    name: str
    type: str
    low: float
    high: float
    bulk_low: float
    bulk_high: float
    """The extremes, but for any stray pixels."""
    whole: bool
    declared: Range | None = None
    channels: tuple["Tones", ...] = ()
    """Those of a stack, one by one."""


def no_data(values: np.ndarray) -> np.ndarray:
    """Where a value is not finite, or is a usual mark for a missing one."""
    if values.dtype.kind in "ub":
        return np.zeros(values.shape, bool)
    return ~(np.abs(values) < np.float32(HUGE)) | np.isin(values, NO_DATA)


def tones_of_rows(rows: np.ndarray, names: Iterable[str], declared: Range | None = None) -> list[Tones]:
    """[N, values], all of which count. 8 bits have no room for a stray pixel."""
    count, kind = rows.shape[1], rows.dtype.name
    if kind in (BYTES, "bool"):
        ends = np.stack([rows.min(1), rows.max(1)] * 2, axis=1)
    else:
        stray = min(math.ceil(STRAY * count), (count - 1) // 2)
        ends = np.sort(rows, axis=1)[:, [0, -1, stray, -1 - stray]]
    whole = (rows == rows.round()).all(1) if rows.dtype.kind == "f" else np.ones(len(rows), bool)
    each = zip(names, ends.astype(float).tolist(), whole.tolist(), strict=True)
    return [Tones(name, kind, own[0], own[1], own[2], own[3], is_whole, declared) for name, own, is_whole in each]


def tones_of(values: np.ndarray, name: str, declared: Range | None = None) -> Tones:
    if is_stack(values.shape):
        channels = tuple(tones_of(each, f"{name}, channel {at}", declared) for at, each in enumerate(values, 1))
        return tones_of(values.ravel(), name, declared)._replace(channels=channels)
    values = values if values.dtype == np.uint8 else values[~no_data(values)]
    if values.dtype == np.uint16 and (rest := values[values < 65535]).size and rest.min() < rest.max() < 2**14:
        values = rest  # A saturated or blanked patch, far above all else.
    if not values.size:
        return Tones(name, values.dtype.name, math.nan, math.nan, math.nan, math.nan, True)
    return tones_of_rows(values.reshape(1, -1), [name], declared)[0]


def tones_of_each(images: np.ndarray, name: str) -> list[Tones]:
    found = list[Tones]()
    for span in spans(len(images), images[0].size):
        rows = np.asarray(images[span]).reshape(-1, images[0].size)
        names = [f"{name}[{span.start + row}]" if len(images) > 1 else name for row in range(len(rows))]
        has_gaps = no_data(rows).any() or (rows.dtype == np.uint16 and rows.max() == 65535)
        singly = has_gaps or is_stack(images.shape[1:])
        found += map(tones_of, images[span], names) if singly else tones_of_rows(rows, names)
    return found


def limits(tones: Sequence[Tones]) -> Range:
    """The least and greatest values, without stray pixels. Far values that most images have, and that vary, count."""
    lows, highs, bulk_lows, bulk_highs = np.array([each[2:6] for each in tones]).T
    span = bulk_highs.max() - bulk_lows.min()

    def furthest(ends: np.ndarray, bulk: float) -> float:
        far = ends > bulk + FAR * span
        if not span or (far.mean() > 0.5 and len(np.unique(ends[far])) > 1):
            return float(ends.max())
        return float(ends[~far].max(initial=bulk))

    return 0.0 - furthest(-lows, -bulk_lows.min()), furthest(highs, bulk_highs.max())


def natural_range(tones: Sequence[Tones]) -> Range:
    """Of images of one type. Scanners save 10 to 14 bits in 16, so whole numbers get the bits that they use."""
    low, high = limits(tones)
    if all(declared := [each.declared for each in tones]) and high <= (
        top := max(each[1] for each in declared if each)
    ):
        return 0.0, float(top)
    if low >= 0 and all(each.whole for each in tones):
        white = 2.0 ** math.ceil(math.log2(max(high, 1) + 1)) - 1
        if white <= 255 or high - low > white / 4:
            return 0.0, 255.0 if 15 < white < 255 or not high else white
    elif low >= 0 and 0.25 < high <= 1:
        return 0.0, 1.0
    return low, high if high > low else low + 1


def by_type(tones: Sequence[Tones]) -> dict[str, list[Tones]]:
    """The commonest type first, without the images that have no data."""
    known = [each for each in tones if not math.isnan(each.low)]
    kinds = Counter(each.type for each in known).most_common()
    return {kind: [each for each in known if each.type == kind] for kind, _ in kinds}


def require_one_depth(tones: Sequence[Tones]) -> None:
    """Some images fill a lesser range, such as 0–1 or 12 bits, and all the others are far brighter."""
    tops = np.array([each.bulk_high for each in tones])
    for white in WHITES:
        dim = [each for each in tones if each.bulk_high <= white and (white > 1 or not each.whole)]
        fullest = max(dim, key=lambda each: each.bulk_high, default=None)
        brighter = tops[tops > white]
        if fullest and fullest.bulk_high > 0.8 * white and len(brighter) and brighter.min() > ODD * white:
            other = tones[int(tops.argmax())]
            rare = f"{other.name} reaches {other.high:g}, but {counted(len(dim), 'image')}, such as {fullest.name}, "
            raise UserError(f"{rare}reach only {white:,}, and would be nearly black. Save them all alike. {CHOOSE}")


def require_alike(kind: str, tones: Sequence[Tones]) -> None:
    """A few images in larger units would darken all the others, and masks of 0 and 1 would vanish among the rest."""
    spans = np.array([each.bulk_high - each.bulk_low for each in tones])
    order, few = np.argsort(-spans, kind="stable"), max(1, len(spans) // 10)
    if kind == BYTES:
        odd = [each for each in tones if each.high == 1]
        if len(odd) > few and max(each.high for each in tones) > 15:
            raise UserError(
                f"{len(odd):,} images, such as {odd[0].name}, hold only 0 and 1, and would be black beside the "
                f"others. Save them all alike. {CHOOSE}"
            )
    elif len(spans) > 4 and (widest := spans[order[: few + 1]])[-1] and (widest[:-1] > ODD * widest[1:]).any():
        first = tones[int(order[0])]
        raise UserError(
            f"{first.name} runs from {first.low:g} to {first.high:g}, and would make the others nearly black: "
            f"they span about {widest[-1]:g}. Rescale or remove it. {CHOOSE}"
        )


def require_channels(tones: Sequence[Tones], count: int) -> None:
    """Grey and colour stand in for each other, and have a `count` of 0."""
    for each in tones:
        if len(each.channels) != count:
            own, wanted = (
                f"{number} channels" if number else "one channel or three" for number in (len(each.channels), count)
            )
            raise UserError(
                f"{each.name} has {own}, where {wanted} are wanted. Save every image with the same channels."
            )


def by_channel(tones: Sequence[Tones]) -> list[list[Tones]]:
    """Of stacks, without the channels that have no data."""
    channels = zip(*(each.channels for each in tones), strict=True)
    return [[each for each in channel if not math.isnan(each.low)] for channel in channels]


def measured(tones: Sequence[Tones], given: Range | None = None, check: bool = True) -> dict[str, object]:
    """The fields of `Preprocess` that training images settle. Without `check`, they may be a sample of those."""
    require_channels(tones, count := Counter(len(each.channels) for each in tones).most_common(1)[0][0])
    if given:
        return {"low": given[:1] * (count or 1), "high": given[1:] * (count or 1), "fixed": True}
    if not (groups := by_type(tones)):
        if check:
            raise UserError(f"{tones[0].name} and all the rest hold only NaN or infinite values.")
        return {}
    ranges = {kind: natural_range(each) for kind, each in groups.items()}
    deep = [kind for kind in groups if kind != BYTES]
    low, high = natural_range([each for kind in deep for each in groups[kind]]) if deep else ranges[BYTES]
    for kind in groups if check else ():
        require_alike(kind, groups[kind])
        require_one_depth(groups[kind])
        narrow = ODD * (ranges[kind][1] - ranges[kind][0]) < high - low
        if len(groups) > 1 and ((low, high) not in USUAL if kind == BYTES else narrow):
            usual, *_, rare = groups
            raise UserError(
                f"{groups[rare][0].name} is {rare}, from {ranges[rare][0]:g} to {ranges[rare][1]:g}, but most images "
                f"are {usual}, from {ranges[usual][0]:g} to {ranges[usual][1]:g}, so no one scale suits them. "
                f"Convert or remove the {rare} ones ({len(groups[rare]):,} in all)."
            )
    tops = [(each.high - low) / (high - low) / 2 for kind in deep for each in groups[kind] if each.high > low]
    ends = [natural_range(each) if each else (low, high) for each in by_channel(tones)] or [(low, high)]
    return dict(zip(("low", "high"), zip(*ends, strict=True), strict=True)) | {
        "darkest": float(f"{min([DARKEST, *tops]):.1g}")
    }


def stack_range(tones: Sequence[Tones], preprocess: Preprocess, check: bool) -> Range:
    """A range for each channel, [C, 1, 1] at each end. One stain may be far dimmer than another."""
    low, high = (np.array(each)[:, None, None] for each in (preprocess.low, preprocess.high))
    least, most = limits(known) if (known := [each for each in tones if not math.isnan(each.low)]) else (0, 0)
    span = high.max() - low.min()
    outside, dark = (
        least < low.min() - span / 2 or most > high.max() + span / 2,
        most - low.min() < preprocess.darkest * span,
    )
    if check and most > least and not preprocess.fixed and (outside or dark):
        raise UserError(
            f"The values of {known[0].name} run from {least:g} to {most:g}, but this model takes {low.min():g} to "
            f"{high.max():g}. Rescale it to those units."
        )
    return low, high


def range_for(tones: Sequence[Tones], preprocess: Preprocess, check: bool = True) -> Range:
    """Of later images of one type. 0–1, 8 bits and 16 bits stand in for each other; other units must be the model's."""
    require_channels(tones, preprocess.shape[0] if is_stack(preprocess.shape) else 0)
    if is_stack(preprocess.shape):
        return stack_range(tones, preprocess, check)
    own = low, high = preprocess.low[0], preprocess.high[0]
    if not (tones := [each for each in tones if not math.isnan(each.low)]):
        return own
    (least, most), span = limits(tones), high - low
    if preprocess.fixed:  # A window on deeper values is not for what the model itself gives: 8 bits, or 0–1.
        if tones[0].type == BYTES and (low < 0 or high > 255):
            return 0.0, 255.0
        is_fractions = least >= 0 and most <= 1 and not all(each.whole for each in tones)
        return (0.0, 1.0) if is_fractions and span > 1 / DARKEST and not preprocess.arrays else own
    outside = [each for each in tones if each.bulk_low < low - span / 2 or each.bulk_high > high + span / 2]
    strict = check and preprocess.darkest > 0
    if tones[0].type == BYTES:
        is_mask = low == 0 and high <= 15 and not high % 1 and most <= 15
        if is_mask and not outside:
            return own
        if not strict or not ((is_mask and high > 1) or most == 1):
            return 0.0, 255.0
    else:
        if strict:
            require_one_depth(tones)
        dark = most > least and (most - low < preprocess.darkest * span or (own in USUAL[1:] and most <= 1))
        if (outside or dark) and (own in USUAL or not preprocess.arrays):
            if least >= 0 and DARKEST < most <= 1:
                return 0.0, 1.0
            if (natural := natural_range(tones)) in USUAL and (
                own in USUAL or (natural[1] == 255 and tones[0].type != "uint16")
            ):
                return natural
        if not (check and (outside or (dark and strict))):
            return own
    odd = (outside or tones)[0]
    found = f"run from {odd.low:g} to {odd.high:g}" if outside else f"reach only {odd.high:g}"
    raise UserError(
        f"The values of {odd.name} {found}, but this model takes {low:g} to {high:g} as black to white. "
        "Rescale it to those units, or to the whole of 8 bits."
    )


def ranges_for(tones: Sequence[Tones], preprocess: Preprocess, check: bool = True) -> dict[str, Range]:
    return {kind: range_for(each, preprocess, check) for kind, each in by_type(tones).items()}


def in_range(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """float32, in which the range is 0..1. Where there is no data, it is black."""
    scaled = (np.where(no_data(values), low, values.astype(np.result_type(values, np.float32))) - low) / (high - low)
    return scaled.astype(np.float32, copy=False)
