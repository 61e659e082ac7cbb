"""A two-link arm of Quanser SRV02 servos."""
