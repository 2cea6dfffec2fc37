"""The built-in back ends, one file each. None knows of judging or reports."""
