"""Rules, the learners that make them, and the file that holds one."""
