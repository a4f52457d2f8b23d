"""What every other package needs: errors, atomic writes, signals, hashing and messages."""
