"""What to try: op entries, their signatures, and the cases and values made from them."""
