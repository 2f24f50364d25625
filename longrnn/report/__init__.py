"""What people read: tables and progress on a terminal, and a run's report.html."""
