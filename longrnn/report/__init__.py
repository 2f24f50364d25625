"""What people read: tables and progress on a terminal."""
