"""`dualctl bridge`: republishes a motion-capture system's rigid bodies in dualctl's format."""
