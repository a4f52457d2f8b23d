"""Converting what earlier releases stored into today's form, so that no other code knows of it.

Format 1 (release 0.2.0) had only classification. It named a local backbone by its path, numbered
its checkpoints' entries, kept the baseline beside the run, and read and split data by other rules.
Format 2 (0.3.0 and 0.4.0) had other names for some layers, and read no split or group column.
"""
