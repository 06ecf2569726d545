"""What can happen to an artifact on its way to a user, or to an entry of the cache."""


def _flip_bit(data, position):
    damaged = bytearray(data)
    damaged[position] ^= 1
    return bytes(damaged)


ARTIFACT_DAMAGE = {
    "empty": lambda _: b"",
    "zeroed": lambda data: bytes(len(data)),
    "cut_in_half": lambda data: data[: len(data) // 2],
    "cut_by_one_byte": lambda data: data[:-1],
    "first_bit": lambda data: _flip_bit(data, 0),
    "middle_bit": lambda data: _flip_bit(data, len(data) // 2),
    "last_bit": lambda data: _flip_bit(data, -1),
}
