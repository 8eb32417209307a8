"""What tries a body: the stand-in model, the smoke run, the demo, the drill and the benchmarks."""
