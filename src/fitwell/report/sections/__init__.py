"""The parts of reports, one file for each subject."""
