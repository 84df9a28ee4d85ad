"""`hubwarp doctor` checks that this machine and this build work, and says what to do if not."""
