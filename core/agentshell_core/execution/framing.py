"""This module cuts a byte stream into messages."""

import re

_HEADER = re.compile(rb"content-length: *(\d{1,15})\r?", re.IGNORECASE)


class FrameTooLong(Exception):
    """A message is longer than the limit."""


class Lines:
    """This framer takes each line as one message. Only LF ends a line, since U+2028 occurs inside JSON strings."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """Take more bytes, and return the messages that they complete."""
        *frames, unfinished = data.split(b"\n")
        if frames and self._buffer:
            frames[0] = bytes(self._buffer + frames[0])
            self._buffer = bytearray()
        self._buffer += unfinished
        if len(self._buffer) > self._limit:
            raise FrameTooLong
        if frames and len(frames[0]) > self._limit:  # Only the first can be longer than one read.
            raise FrameTooLong
        return frames

    def leftover(self) -> list[bytes]:
        """Return the unfinished message that remains at the end of the stream, if there is one."""
        if not self._buffer:
            return []
        unfinished = bytes(self._buffer)
        self._buffer = bytearray()
        return [unfinished]

    @staticmethod
    def wrap(body: bytes) -> bytes:
        """Frame a message for sending."""
        return body + b"\n"


class Lengths(Lines):
    """This framer reads messages that follow a Content-Length header.

    Any other line, such as a banner, is a message of its own.
    """

    def __init__(self, limit: int) -> None:
        super().__init__(limit)
        self._length: int | None = None  # The length that the last header announced.
        self._in_body = False  # The empty line after the headers has passed.

    def feed(self, data: bytes) -> list[bytes]:
        buffer = self._buffer
        # Outside a body, what is already in the buffer has been searched and holds no line end.
        search_from = 0 if self._in_body else len(buffer)
        buffer += data
        frames = []
        while True:
            if self._in_body and self._length is not None:
                if len(buffer) < self._length:
                    break
                frames.append(bytes(buffer[: self._length]))
                del buffer[: self._length]
                self._length = None
                self._in_body = False
                continue

            line_end = buffer.find(b"\n", search_from)
            if line_end < 0:
                break
            line = bytes(buffer[:line_end])
            del buffer[: line_end + 1]
            search_from = 0
            header = _HEADER.fullmatch(line)
            if header:
                self._length = int(header[1])
            elif self._length is None:
                frames.append(line)
            else:
                self._in_body = not line.strip()

        if max(len(buffer), self._length or 0) > self._limit:
            raise FrameTooLong
        return frames

    @staticmethod
    def wrap(body: bytes) -> bytes:
        return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
