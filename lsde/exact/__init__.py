"""Exact mode: every distinct row goes into the semidefinite program."""
