"""OpenVINO for perflab. Importing this package doesn't import OpenVINO."""

IR = ".xml"
