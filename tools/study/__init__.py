"""Monte-Carlo comparison of ways to excite a robot."""
