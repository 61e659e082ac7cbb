"""Reads ROS 2 bags, with no ROS installed."""
