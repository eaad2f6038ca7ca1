"""What every loop needs: the compiler's settings, special instructions, flat memory and threads."""
