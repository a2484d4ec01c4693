"""DICOM PET, from one file to a whole study."""
