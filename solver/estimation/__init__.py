"""From controls and measurements to a belief."""
