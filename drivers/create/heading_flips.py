"""Distinguishes a tracker's orientation flips from real turns."""

import math

MAX_TURN_RATE = 4.5  # rad/s; a Create reaches 4.3 at full speed
HEADING_TOLERANCE = 0.6  # rad, for noise and uncertain frame times
MAX_GAP = 0.35  # s, after which a real turn cannot be distinguished from a flip
FLIP_THRESHOLD = 1.0  # rad
MIN_CONSISTENT_FRAMES = 5  # before a heading is accepted
REFERENCE_FRAME_COUNT = 30  # consistent frames, after which no number of flipped ones replaces them


class FlipDetector:
    """Sums the heading jumps that exceed `MAX_TURN_RATE`. The heading is flipped until they cancel."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._time, self._heading = -math.inf, 0.0
        self._jump_sum = 0.0
        self._consistent_frame_count = self._flipped_frame_count = 0

    @property
    def is_decided(self) -> bool:
        return self._consistent_frame_count >= MIN_CONSISTENT_FRAMES

    def accept_heading(self, time: float, heading: float) -> bool:
        gap, turn = time - self._time, math.remainder(heading - self._heading, math.tau)
        if gap > MAX_GAP:
            self.reset()
        elif abs(turn) > HEADING_TOLERANCE + MAX_TURN_RATE * gap:
            self._jump_sum = math.remainder(self._jump_sum + turn, math.tau)
        self._time, self._heading = time, heading
        if abs(self._jump_sum) > FLIP_THRESHOLD:
            self._flipped_frame_count += 1
            if self._consistent_frame_count >= min(self._flipped_frame_count, REFERENCE_FRAME_COUNT):
                return False
            self._consistent_frame_count, self._flipped_frame_count = (
                self._flipped_frame_count - 1,
                self._consistent_frame_count,
            )  # the initial frames were the flipped ones
        self._jump_sum = 0.0
        self._consistent_frame_count += 1
        return self.is_decided
