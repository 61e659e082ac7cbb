"""The iRobot Create 1 and Create 2."""
