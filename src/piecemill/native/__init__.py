"""The planner, which turns a `Spec` into the stages and the model of the C++ core.

It recognises common structures in the spec, and picks the fastest stages that give the same ids.
"""
