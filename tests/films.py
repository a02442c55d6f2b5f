"""DICOM files for tests."""

import io

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset


def film(values, **header):
    """A 12-bit film in a 16-bit file."""
    made = Dataset()
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    made.SOPClassUID = uid.SecondaryCaptureImageStorage
    made.set_pixel_data(np.asarray(values).astype(np.uint16), "MONOCHROME2", 12)
    for name, value in header.items():
        setattr(made, name, value)
    buffer = io.BytesIO()
    made.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()
