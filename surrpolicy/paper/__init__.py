"""The published recipe of Liu, Liu, Sasaki and Wan, to the letter."""
