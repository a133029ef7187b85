"""The planner: it recognises a spec's structure, and picks the C++ core's stages for it."""
