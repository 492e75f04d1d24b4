"""Image formats that cellweave does not read, and what converts each."""

from pathlib import Path

_BIO_FORMATS = "Convert it to OME-TIFF with Bio-Formats: run `bfconvert`, or use its exporter in Fiji."
_FIJI = "Open it in Fiji, and save it as TIFF."
_VENDOR = "Export it from that program as OME-TIFF."

_FORMATS = {
    ".vsi .ets": ("an Olympus cellSens image", _BIO_FORMATS),
    ".dv .r3d": ("a DeltaVision image", _BIO_FORMATS),
    ".zvi": ("a Zeiss AxioVision image", _BIO_FORMATS),
    ".lei .lof .xlef .scn": ("a Leica image", _BIO_FORMATS),
    ".ics .ids": ("an ICS image", _BIO_FORMATS),
    ".sld .sldy .sldyz": ("a SlideBook image", _BIO_FORMATS),
    ".mvd2 .liff": ("a Volocity or Openlab image", _BIO_FORMATS),
    ".pic": ("a Bio-Rad image", _BIO_FORMATS),
    ".obf .msr": ("an Imspector image", _BIO_FORMATS),
    ".flex": ("an Opera Flex image", _BIO_FORMATS),
    ".dcimg .cxd .ndpi .vms": ("a Hamamatsu image", _BIO_FORMATS),
    ".svs .qptiff": ("a scanned slide", _BIO_FORMATS),
    ".ipl .ipw": ("an IPLab or Image-Pro image", _BIO_FORMATS),
    ".mrc .mrcs .rec .dm3 .dm4": ("an MRC or Gatan image", _BIO_FORMATS),
    ".am .amiramesh": ("an Amira image", _BIO_FORMATS),
    ".nii .nii.gz .nrrd .nhdr .dcm .dicom": ("a NIfTI, NRRD or DICOM image", _BIO_FORMATS),
    ".klb": ("a Keller Lab Block image", _BIO_FORMATS),
    ".sdt .sif .spe .fits": ("a detector's own image", _BIO_FORMATS),
    ".jp2 .j2k .jpx": ("a JPEG 2000 image", _BIO_FORMATS),
    ".mha .mhd": ("a MetaImage", _FIJI),
    ".v3draw .v3dpbd": ("a Vaa3D image", "Save it from Vaa3D as TIFF."),
    ".sis": ("an arivis image", _VENDOR),
    ".poir .mpoir": ("a zip archive of Olympus images", "Unzip it, and give the .oir files."),
    ".npz": ("an archive of NumPy arrays", "Save the array by itself, with numpy.save."),
    ".n5": ("an N5 store", "Open it in Fiji, and save it as OME-Zarr or HDF5."),
}
_PICTURES = (".jpg", ".jpeg", ".bmp", ".gif", ".avi", ".mp4", ".mov")
_BY_ENDING = {ending: known for endings, known in _FORMATS.items() for ending in endings.split()}


def conversion_advice(path: Path) -> str | None:
    """Return the message for a file that is named like an image in a format that we do not read."""
    name = path.name.lower()
    for ending, (what, cure) in _BY_ENDING.items():
        if name.endswith(ending):
            return f"{path} is {what}, in a format that cellweave does not read. {cure}"
    return None


def picture_advice(path: Path) -> str | None:
    """Return the message for a picture or a movie. Those are mostly previews, so a batch passes them by."""
    if path.suffix.lower() not in _PICTURES:
        return None
    return f"{path} is a picture or a movie. Give the microscope's own file, or save this as TIFF in Fiji."
