"""A driver plug-in for a microcontroller that sends `ANGLE\\n` and receives `TORQUE TIMEOUT\\n`."""

from serial import Serial

from dualctl.drivers import DriverOptions, Reading, Sample, get_watchdog_timeout


class Options(DriverOptions):
    port: str
    baud: int = 115200


class SerialDriver:
    def __init__(self, config, exclusive=True):
        options = Options.from_config(config)
        self.watchdog_timeout, self.buffer = get_watchdog_timeout(config), None
        self.port = Serial(options.port, options.baud, timeout=0, write_timeout=0.5, exclusive=exclusive)

    def read(self, now):
        if self.buffer is None:  # input from before the first tick is stale
            self.port.reset_input_buffer()
            self.buffer = b"?"
        *lines, self.buffer = (self.buffer + self.port.read(4096)).split(b"\n")
        is_complete = lines and not lines[-1].startswith(b"?")  # the first line may be truncated
        return Reading([Sample(now, {"angle": float(lines[-1])})] if is_complete else [])

    def write(self, now, controls):
        self.port.write(b"%.4f %.3f\n" % (controls["torque"] if controls else 0, self.watchdog_timeout))

    def close(self):
        with self.port:
            self.write(0, None)


def open_driver(config):
    return SerialDriver(config)


def halt(config):
    SerialDriver(config, exclusive=None).close()
