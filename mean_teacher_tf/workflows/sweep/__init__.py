"""Sweeps: plan the runs, train each in a process of its own, and summarise them."""
