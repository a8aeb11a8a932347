"""Newton's method for any smooth loss with any penalty."""
