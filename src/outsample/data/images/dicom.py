"""DICOM films, as a viewer would show them."""

import io
from types import ModuleType
from typing import Any

import numpy as np

from outsample.errors import InputError

PATIENT = "PatientID"


def recognises(stored: object) -> bool:
    return isinstance(stored, bytes) and stored[128:132] == b"DICM"


def _pydicom() -> ModuleType:
    try:
        import pydicom
        import pydicom.pixels
    except ImportError:
        raise InputError(
            "These are DICOM files, which need pydicom: install outsample with its `dicom` extra."
        ) from None
    return pydicom


def patient(stored: object) -> str | None:
    if not recognises(stored):
        return None
    read = _pydicom().dcmread
    try:
        header = read(io.BytesIO(stored), specific_tags=[PATIENT], stop_before_pixels=True)  # type: ignore[arg-type]
    except Exception:  # the file is counted as unreadable once its pixels are asked for
        return None
    return str(header.get(PATIENT) or "").strip() or None


def pixels(stored: bytes) -> np.ndarray:
    """8-bit pixels after rescaling, windowing and inversion. Of several frames, the middle one."""
    pydicom = _pydicom()
    film = pydicom.dcmread(io.BytesIO(stored))
    try:
        array = pydicom.pixels.pixel_array(film, index=int(film.get("NumberOfFrames") or 1) // 2)
    except RuntimeError as error:
        if "missing dependencies" not in str(error):
            raise
        raise InputError(f"pydicom needs a plugin for these DICOM files. {' '.join(str(error).split())}") from None
    if film.PhotometricInterpretation == "PALETTE COLOR":
        return pydicom.pixels.apply_color_lut(array, film)
    if array.ndim == 3:
        return array
    shade = _shade(pydicom.pixels, array, film)
    return np.rint(255 * (1 - shade if film.PhotometricInterpretation == "MONOCHROME1" else shade)).astype(np.uint8)


def _shade(tools: ModuleType, array: np.ndarray, film: Any) -> np.ndarray:
    """Brightness from 0 to 1."""
    values = tools.apply_modality_lut(array, film)
    if film.get("VOILUTSequence"):
        values = tools.apply_voi(np.rint(values).astype(np.int32), film)
        ends = np.array([0, 2 ** film.VOILUTSequence[0].LUTDescriptor[2] - 1])
    elif film.get("WindowWidth") and film.get("WindowCenter") is not None:
        # pydicom windows into a range that depends on the header; values far outside the window reveal it.
        centre, width = (float(np.ravel(film[tag].value)[0]) for tag in ("WindowCenter", "WindowWidth"))
        ends = tools.apply_windowing(centre + np.array([-20.0, 20.0]) * width, film)
        values = tools.apply_windowing(values, film)
    elif film.PixelRepresentation == 0 and film.BitsStored < 16:
        ends = tools.apply_modality_lut(np.array([0, 2**film.BitsStored - 1]), film)
    else:
        # Signed and 16-bit scans use a small part of their range, and the header does not say which.
        ends = np.array([values.min(), values.max()])
    low, high = float(ends.min()), float(ends.max())
    return ((values.astype(np.float32) - low) / max(high - low, 1e-12)).clip(0, 1)
