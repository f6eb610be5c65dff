"""Class names, and the schemes by which tables number them."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sweep.errors import SweepError
from sweep.pools.pool import IA

CLASSES = (IA, "II", "Iax", "Ibc", "CART", "91bg", "SLSN", "AGN", "TDE", "PISN", "ILOT", "KN")


def _scheme(codes: Mapping[str, Iterable[int]]) -> dict[int, str]:
    return {code: name for name, group in codes.items() for code in group}


#: Class by code. "resspect" is SIM_TYPE_INDEX in the fits of Malz et al., whose anchor has Ia = 1.
# fmt: off
SCHEMES = {
    "plasticc": _scheme({
        IA: [90], "II": [42], "Iax": [52], "Ibc": [62], "CART": [993], "91bg": [67], "SLSN": [95],
        "AGN": [88], "TDE": [15], "PISN": [994], "ILOT": [992], "KN": [64],
        "uLens": [6, 991], "EB": [16], "Mira": [53], "M-dwarf": [65], "RRL": [92],
    }),
    "resspect": _scheme({
        IA: [11, 1], "II": [2, 12, 14], "Iax": [43], "Ibc": [3, 13], "CART": [63], "91bg": [41],
        "SLSN": [60], "AGN": [70], "TDE": [64], "PISN": [61], "ILOT": [62], "KN": [51],
    }),
    "des": _scheme({IA: [1], "II": [20, 21, 22, 23], "Ibc": [32, 33]}),
}
# fmt: on

_PLASTICC_COLUMNS = ("true_target", "target")
_CODE = re.compile(r"[-+]?\d+")
_UNKNOWN = re.compile(r"|-9+|-888|nan|na|n/a|<na>|null|none|void|unknown|\?|-+", re.IGNORECASE)


def _key(name: str) -> str:
    return re.sub(r"^(sne?|supernova)?(type)?(?=.)", "", re.sub(r"[\s_/-]", "", name.casefold()))


_SPELLINGS = {_key(name): name for name in CLASSES} | {
    "1a": IA,
    "ianorm": IA,
    "ianormal": IA,
    "ia91bg": "91bg",
    "ia91bglike": "91bg",
    "slsni": "SLSN",
    "kilonova": "KN",
}


def class_name(name: str, own: Iterable[str] = ()) -> str:
    """The standard spelling of a class ("SN II" is "II"), else its spelling in `own`, else as typed."""
    key = _key(name)
    return _SPELLINGS.get(key) or next((other for other in own if _key(other) == key), name.strip())


def known_class(name: str, present: Collection[str], what: str) -> str:
    """Like `class_name`, but refuse a class that is neither standard nor `present` in the pool.

    `what` says where the name was written.
    """
    known = list(dict.fromkeys([*present, *CLASSES]))
    spelled = class_name(name, known)
    if spelled not in known:
        keys = {_key(other): other for other in known}
        close = difflib.get_close_matches(_key(name), keys, n=1)
        hint = f"did you mean {keys[close[0]]!r}?" if close else f"the classes are {', '.join(known)}"
        raise SweepError(f"{what}: unknown class {name!r}; {hint}")
    return spelled


class UnknownSchemeError(SweepError):
    """A table's class codes fit no scheme, or several."""


def name_classes(
    labels: Iterable[str], column: str, classes: str | Mapping[Any, Any] | None, table: str
) -> tuple[dict[str, str | None], str | None]:
    """Translate the distinct values of a class column.

    Parameters
    ----------
    labels
        The values: names, codes or marks of a missing class.
    column, table
        The names of the column and of its table.
    classes
        A key of `SCHEMES`, ``{code: class}``, ``{class: code or codes}``, or None to infer the scheme.

    Returns
    -------
    names : dict
        Each value's class, or None where it is missing.
    inferred : str or None
        The scheme, if one was inferred.
    """
    keys = {label: _label_key(label) for label in labels}
    stated = {} if classes is None else _stated(classes)
    codes = sorted(
        {int(key) for key in keys.values() if _CODE.fullmatch(key) and not _UNKNOWN.fullmatch(key)}
    )
    inferred = None
    if codes and classes is None:
        inferred = _infer(codes, column, table)
        stated = _stated(inferred)
    if unlisted := [code for code in codes if str(code) not in stated]:
        raise SweepError(f"{table}: {column} holds {_listed(unlisted)}, which `classes` does not name")
    names: dict[str, str | None] = {}
    spellings: dict[str, str] = {}
    for label, key in keys.items():
        name = stated.get(key, None if _UNKNOWN.fullmatch(key) else label)
        names[label] = None if name is None else spellings.setdefault(_key(name), class_name(name))
    return names, inferred


def _label_key(label: Any) -> str:
    text = str(label).strip()
    try:
        number = float(text)  # SNANA's own tools rewrite 11 as 1.10000e+01
    except ValueError:
        return text.casefold()
    return str(int(number)) if number.is_integer() else text.casefold()


def _stated(classes: str | Mapping[Any, Any]) -> dict[str, str]:
    if isinstance(classes, str):
        if classes.lower() not in SCHEMES:
            raise SweepError(f"classes: no scheme {classes!r}; use {', '.join(SCHEMES)} or a table of codes")
        classes = SCHEMES[classes.lower()]
    stated: dict[str, str] = {}
    for key, value in classes.items():
        if isinstance(value, str) and not _CODE.fullmatch(value):
            name, labels = value, [key]
        else:
            name, labels = str(key), list(value) if isinstance(value, list | tuple | set) else [value]
        if _CODE.fullmatch(name) or not name.strip():
            raise SweepError(f"classes: {key} = {value!r} names no class; write, for example, Ia = 90")
        for label in labels:
            if stated.setdefault(_label_key(label), name) != name:
                raise SweepError(f"classes: {label} is given to both {stated[_label_key(label)]} and {name}")
    return stated


def _infer(codes: list[int], column: str, table: str) -> str:
    schemes = ["plasticc"] if column.lower() in _PLASTICC_COLUMNS else list(SCHEMES)
    if 1 in codes and 11 not in codes and "resspect" in schemes:
        schemes.remove("resspect")  # many simulations have Ia = 1, and number the rest in their own way
    fitting = [name for name in schemes if set(codes) <= SCHEMES[name].keys()]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        readings = " but ".join(f"{SCHEMES[name][codes[0]]} in {name}" for name in fitting)
        cause = f"code {codes[0]} in {column} is {readings}"
    else:
        cause = f"{column} holds {_listed(codes)}, which no known scheme explains"
    raise UnknownSchemeError(
        f"{table}: {cause}; set `classes` to {', '.join(SCHEMES)} or a table like {{Ia = 1, II = [20, 21]}}"
    )


def _listed(codes: list[int]) -> str:
    shown = ", ".join(map(str, codes[:12])) + (", ..." if len(codes) > 12 else "")
    return f"code{'s' if len(codes) > 1 else ''} {shown}"
