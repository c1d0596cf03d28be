"""Reading one column of a frame or array, whatever its type."""

import datetime as dt
import decimal
import numbers
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from skforest_ext.checks import is_missing

NUMBER = "number"
INSTANT = "instant"
LOCAL_TIME = "local time"
DURATION = "duration"
LEVEL = "level"
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_PERIOD = re.compile(r"(\d{4})(?:-(\d\d)|Q([1-4]))")  # a month or a quarter, as pandas writes it
_EPOCH = dt.datetime(1970, 1, 1)


class Column(NamedTuple):
    """Either `numbers` (times as seconds), or `distinct` values and each row's place in them."""

    kind: str
    numbers: np.ndarray  # for LEVEL: places, and -1 where missing
    distinct: list[Any] | None = None
    is_category: bool = False
    order: list[Any] | None = None  # of an ordered category

    def as_levels(self) -> Column:
        if self.kind == LEVEL:
            return self
        present = ~np.isnan(self.numbers)
        places = np.full(len(present), -1)
        distinct, places[present] = np.unique(self.numbers[present], return_inverse=True)
        values = distinct.tolist()
        if self.kind in (LOCAL_TIME, INSTANT):
            epoch = _EPOCH.replace(tzinfo=dt.UTC if self.kind == INSTANT else None)
            values = [epoch + dt.timedelta(seconds=seconds) for seconds in values]
        return Column(LEVEL, places, values)

    def mapped(self, numbers: Any) -> np.ndarray:
        """Each row's entry of `numbers`, which has one per distinct value."""
        return np.append(np.asarray(numbers, np.float64), np.nan)[self.numbers]


def _seconds(times: np.ndarray) -> np.ndarray:
    """Whole seconds and their fraction are converted apart, so the unit does not matter."""
    spans = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    with np.errstate(invalid="ignore"):
        whole, rest = np.divmod(spans, np.timedelta64(1, "s"))
    return whole + rest / np.timedelta64(1, "s")


def is_blank(value: Any) -> bool:
    """CSV cannot tell a blank from a missing value, so neither do we."""
    return isinstance(value, str) and not value.strip()


def _from_values(values: list[Any], present: np.ndarray) -> Column:
    try:
        places = dict.fromkeys(values, 0)
    except TypeError:  # lists or dicts, which only a member that is not a tree can use
        values = [_Opaque(repr(value)) for value in values]
        places = dict.fromkeys(values, 0)
    distinct = [value for value in places if not is_blank(value)]
    places = dict.fromkeys(places, -1) | {value: place for place, value in enumerate(distinct)}
    numbers = np.full(len(present), -1)
    numbers[present] = np.fromiter(map(places.__getitem__, values), np.intp, len(values))
    return Column(LEVEL, numbers, distinct)


class _Opaque(NamedTuple):
    text: str


def _read_array(values: np.ndarray) -> Column:
    if values.dtype.kind in "fiub":
        # Whole numbers may be levels, which float64 could merge.
        return Column(NUMBER, values if values.dtype.kind in "iu" else values.astype(np.float64))
    if values.dtype.kind in "Mm":
        return Column(LOCAL_TIME if values.dtype.kind == "M" else DURATION, _seconds(values))
    present = ~is_missing(values)
    return _from_values(values[present].tolist(), present)


def is_numpy_number(dtype: Any) -> bool:
    """Whether NumPy has a type for a narwhals dtype's numbers."""
    return bool(dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)))


def _declared_order(series: Any) -> list[Any] | None:
    native = series.to_native()
    if nw.dependencies.is_pandas_series(native) and not hasattr(native, "cat"):  # Arrow's kind
        series = nw.from_native(series.to_frame().to_arrow())[:, 0]
    return series.cat.get_categories().to_list() if nw.is_ordered_categorical(series) else None


def _read_series(series: Any) -> Column:
    series = series.alias("values")  # polars takes some names for patterns
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        floats = series.cast(nw.Float64).to_numpy()
        if not (dtype.is_integer() and (abs(floats) >= 2**53).any()):
            return Column(NUMBER, floats)
        if is_numpy_number(dtype) and not series.null_count():
            return _read_array(series.to_numpy())
    if dtype == nw.Datetime and dtype.time_zone is not None:
        in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return _read_array(in_utc.to_numpy())._replace(kind=INSTANT)
    if dtype in (nw.Datetime, nw.Duration):
        return _read_array(series.to_numpy())
    present = ~series.is_null().to_numpy()
    column = _from_values((series if present.all() else series.drop_nulls()).to_list(), present)
    if dtype in (nw.Categorical, nw.Enum):
        return column._replace(is_category=True, order=_declared_order(series))
    return column


def is_frame(X: Any) -> bool:
    return bool(nw.dependencies.is_into_dataframe(X))


def read_columns(X: Any) -> Iterator[Column]:
    """The columns of a frame or a two-dimensional array."""
    if is_frame(X):
        return map(_read_series, nw.from_native(X).iter_columns())
    return map(_read_array, X.T)


def _parse_text(text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if period := _PERIOD.fullmatch(text):
        return dt.date(int(period[1]), int(period[2] or 3 * int(period[3]) - 2), 1)
    return dt.datetime.fromisoformat(text) if _ISO_DATE.match(text) else float(text)


def parse(value: Any) -> tuple[str, float] | None:
    """The kind and number of a value that is, or spells without doubt, a number or a time."""
    if isinstance(value, str):
        try:
            value = _parse_text(value.strip())
        except ValueError:
            return None
    value = getattr(value, "start_time", value)  # of a pandas Period
    if isinstance(value, numbers.Real | decimal.Decimal | np.bool_):
        return NUMBER, float(value)
    if isinstance(value, dt.timedelta):
        return DURATION, value.total_seconds()
    if isinstance(value, dt.time):
        return DURATION, (dt.datetime.combine(_EPOCH, value, None) - _EPOCH).total_seconds()
    if isinstance(value, dt.datetime) and value.tzinfo is not None:
        return INSTANT, value.timestamp()
    if isinstance(value, dt.datetime):
        return LOCAL_TIME, (value - _EPOCH).total_seconds()
    if isinstance(value, dt.date):
        return LOCAL_TIME, (value - _EPOCH.date()).total_seconds()
    return None


def is_opaque(value: Any) -> bool:
    """Whether it stands for a list, a dict or the like."""
    return isinstance(value, _Opaque)
