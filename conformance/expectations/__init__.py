"""The user's file of expected failures: reading it, holding a run against it, and updating it."""
