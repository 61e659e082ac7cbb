"""The calibration store and its file format."""
