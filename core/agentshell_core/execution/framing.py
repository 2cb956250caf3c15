"""Cutting a byte stream into messages."""

import re

_HEADER = re.compile(rb"content-length: *(\d{1,15})\r?", re.IGNORECASE)


class FrameTooLong(Exception):
    pass


class Lines:
    """One message a line. Only LF ends one: U+2028 occurs inside JSON strings."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        *frames, unfinished = data.split(b"\n")
        if frames and self._buffer:
            frames[0] = bytes(self._buffer + frames[0])
            self._buffer = bytearray()
        self._buffer += unfinished
        if len(self._buffer) > self._limit or (frames and len(frames[0]) > self._limit):
            raise FrameTooLong
        return frames

    def leftover(self) -> list[bytes]:
        """What remains at the end of the stream."""
        unfinished, self._buffer = bytes(self._buffer), bytearray()
        return [unfinished] if unfinished else []

    @staticmethod
    def wrap(body: bytes) -> bytes:
        return body + b"\n"


class Lengths(Lines):
    """Messages after a Content-Length header. Any other line, such as a banner, is a message of its own."""

    _length: int | None = None
    _in_body = False

    def feed(self, data: bytes) -> list[bytes]:
        buffer, frames = self._buffer, []
        searched = 0 if self._in_body else len(buffer)
        buffer += data
        while True:
            if self._in_body and self._length is not None:
                if len(buffer) < self._length:
                    break
                frames.append(bytes(buffer[: self._length]))
                del buffer[: self._length]
                self._length, self._in_body = None, False
            elif (end := buffer.find(b"\n", searched)) >= 0:
                line, searched = bytes(buffer[:end]), 0
                del buffer[: end + 1]
                if header := _HEADER.fullmatch(line):
                    self._length = int(header[1])
                elif self._length is None:
                    frames.append(line)
                else:
                    self._in_body = not line.strip()
            else:
                break
        if max(len(buffer), self._length or 0) > self._limit:
            raise FrameTooLong
        return frames

    @staticmethod
    def wrap(body: bytes) -> bytes:
        return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
