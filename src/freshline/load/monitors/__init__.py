"""Monitors: each load is compared with the table's own past, with no settings.

sampling   fetches counts and samples from the warehouse, and `figures` sums them up.
profile    is the past, kept in the bookkeeping. `learning` makes it from a table's rows.
touched    tells a load's new rows from its edited ones.
arrivals   judges new rows, by the rules in `values` and `days`.
edits      judges changed rows.
sizes      judges the table's size and rhythm over its last loads.
watch      puts these together for one load.
verdict    is what a load calls. It turns what they saw into findings and flags.
"""
