"""Message streams from another process: encoding, reception, time stamps and decimation."""
