"""Checking whole models through precision lowering."""
