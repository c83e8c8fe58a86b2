"""The prediction layer behind `p_correct`."""
