"""Devices, memory, files, parallel work and progress."""
