"""The kinds of `Step`: what one spatial transform does to one key."""
