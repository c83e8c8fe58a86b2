"""Other systems' formats, translated by pure functions that HTTP, `bridge` and files share."""
