"""Readers, downloads and splits."""
