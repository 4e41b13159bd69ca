"""The paper's tables and figures, run from the files in experiments/."""
