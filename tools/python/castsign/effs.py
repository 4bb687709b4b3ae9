"""Verification of eFFS signatures."""

import math

from .tree import tagged_hash


def verify(public: bytes, key_id: bytes, message: bytes, signature: bytes) -> bool:
    size, k, rounds = int.from_bytes(public[:2]) // 8, public[2], public[3]
    n = int.from_bytes(public[4 : 4 + size])
    primes = [int.from_bytes(public[i : i + 2]) for i in range(4 + size, len(public), 2)]
    start = 16 if rounds == 1 else 32 * rounds
    if k * rounds != 128 or len(primes) != k or len(signature) != start + rounds * size:
        return False

    def challenge(commitments: bytes) -> bytes:
        return tagged_hash(0x11, key_id, bytes([k, rounds]), commitments, message)[:16]

    opening = signature[:start]
    bits = f"{int.from_bytes(opening if rounds == 1 else challenge(opening)):0128b}"
    commitments = b""
    for i in range(rounds):
        y = int.from_bytes(signature[start + i * size :][:size])
        if not 0 < y <= (n - 1) // 2:
            return False
        picked = math.prod(v for j, v in enumerate(primes) if bits[i * k + j] == "1")
        commitments += tagged_hash(0x10, bytes([i]), (y * y * picked % n).to_bytes(size))
    return opening == (challenge(commitments) if rounds == 1 else commitments)
