"""Reads CommonRoad scenarios in XML."""
