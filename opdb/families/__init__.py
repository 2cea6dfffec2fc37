"""Each family of ops: its inputs, described once, and a factory that supplies its rules."""
