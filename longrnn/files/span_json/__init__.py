"""Spans in JSON, and the exports of annotation tools."""
