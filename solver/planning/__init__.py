"""From a belief to a policy, by belief-space iLQG."""
