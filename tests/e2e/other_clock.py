"""Rewrites a capture as a machine with other clocks would have written it. It goes by
docs/capture-format.md alone."""

import struct
import subprocess
import zlib

CAPTURE_INFO = 17
RECORDS_WITH_NO_TIME = {7, 16, 24, 26, 27, 28, 29, 36, 38}
SEGMENT_HEADER = struct.Struct("<4sIIIQQQI")


def zstd(data, *options):
    return subprocess.run(["zstd", *options], input=data, capture_output=True, check=True).stdout


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def decode(message):
    """A protobuf message's fields, as pairs of a number and an integer or bytes."""
    stream = iter(message)

    def read_varint(byte):
        return byte if byte < 128 else byte & 127 | read_varint(next(stream)) << 7

    for first in stream:
        key, value = read_varint(first), read_varint(next(stream))
        yield key >> 3, bytes(next(stream) for _ in range(value)) if key & 7 else value


def encode(fields):
    return b"".join(
        varint(number << 3) + varint(value)
        if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, value in fields
    )


def shift_run(run, monotonic, wall):
    records = []
    for kind, record in decode(run):
        fields = dict(decode(record))
        if kind not in RECORDS_WITH_NO_TIME and monotonic:
            # Later times are differences. This one is positive, so its zigzag form is its double.
            fields[1] += 2 * monotonic
            monotonic = 0
        if kind == CAPTURE_INFO:
            fields[2] += wall
        records.append((kind, encode(fields.items())))
    return encode(records)


def shift_clocks(capture, monotonic, wall):
    """Both are in nanoseconds."""
    data = capture.read_bytes()
    shifted, data = data[:16], data[16:]
    while data:
        magic, size, restated, _, sequence, start, end, _ = SEGMENT_HEADER.unpack_from(data)
        runs, data = zstd(data[48 : 48 + size], "-d"), data[48 + size :]
        runs = [shift_run(run, monotonic, wall) for run in (runs[:restated], runs[restated:])]
        body = zstd(b"".join(runs), f"--stream-size={sum(map(len, runs))}")
        times = (start + monotonic, end + monotonic)
        header = SEGMENT_HEADER.pack(
            magic, len(body), *map(len, runs), sequence, *times, zlib.crc32(body)
        )
        shifted += header + struct.pack("<I", zlib.crc32(header)) + body
    capture.write_bytes(shifted)
