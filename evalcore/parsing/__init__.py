"""Reads the YAML and JSON that people write into typed models, and reports each problem with its line."""
