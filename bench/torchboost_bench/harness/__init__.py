"""What the suites share: inputs, peers and timing, and the planning, printing and comparing of runs."""
