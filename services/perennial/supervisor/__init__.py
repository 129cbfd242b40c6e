"""The supervisor: it keeps the ledger, runs the watchdogs and sends notices."""
