"""Voice commands, from the Wyoming proxy or the HTTP API: scoring their audio, and publishing their decisions."""
